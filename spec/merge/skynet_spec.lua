local skynet = require "spec.hosts.support.skynet"
local suite = require "spec.hosts.support.suite"

if os.getenv("OCC_RUNTIME") ~= "5.4" then
  return -- Skynet brings its own Lua, so one runtime's pass is enough.
elseif not skynet.directory then
  return pending("packing under Skynet: set SKYNET_DIR to a built checkout")
end

local CONNECT = [[
  local skynet = require "skynet.manager"
  local occ = require "mongo_occ"
  local coll = assert(occ.connect(os.getenv("URI"))):collection(os.getenv("NAME"))
]]

local SAVER = [[
  skynet.start(function()
    skynet.dispatch("lua", function(_, _, bytes)
      local request = assert(occ.unpack(bytes))
      request.doc.n = request.doc.n + 1
      assert(coll:save(request.doc))
      skynet.retpack(assert(occ.pack(assert(coll:get(request.key)))))
    end)
  end)
]]

describe("between Skynet services", function()
  it("a key or a marker fails loudly unless it is packed, and a packed table stays held", function()
    local t = suite.open()
    local main = [[
      local saver = skynet.newservice("saver")
      for _, marker in ipairs { occ.where("_id", 1), occ.UNVERSIONED, occ.DELETE, occ.ALL } do
        local sent, message = pcall(skynet.call, saver, "lua", { key = marker })
        assert(not sent and message:find("serialize"), message)
      end
      local doc = assert(coll:get(1))
      doc.n, doc.at = 10, occ.date_ms(5)
      local request = assert(occ.pack { doc = doc, key = occ.where("_id", 1) })
      local saved = assert(occ.unpack(skynet.call(saver, "lua", request)))
      saved.n = saved.n + 1
      assert(coll:save(saved))
      local stored = assert(coll:get(1))
      return stored.n .. " " .. stored.at.ms .. " " .. select(3, coll:save(doc)).kind
    ]]
    local services = { main = CONNECT .. main, saver = CONNECT .. SAVER }
    assert.equal("12 5 conflict", (skynet.run(services, { URI = t.uri, NAME = t.name })))
  end)
end)
