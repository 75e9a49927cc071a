local skynet = require "spec.hosts.support.skynet"
local suite = require "spec.hosts.support.suite"

if os.getenv("OCC_RUNTIME") ~= "5.4" then
  return -- Skynet brings its own Lua, so one runtime's pass is enough.
elseif not skynet.directory then
  return pending("notices under Skynet: set SKYNET_DIR to a built checkout")
end

local AGENT = [[
  local skynet = require "skynet"
  local client = assert(require("mongo_occ").connect(os.getenv("URI")))
  local coll = client:collection(os.getenv("NAME"))
  skynet.start(function()
    skynet.dispatch("lua", function()
      assert(coll:insert {} and not coll:get("nobody"))
      skynet.retpack(client:stats().failures.not_found)
    end)
  end)
]]

local MAIN = [[
  local calls, kinds, agents = 0, {}, {}
  local client = assert(require("mongo_occ").connect(os.getenv("URI"), {
    on_call = function() skynet.sleep(1) calls = calls + 1 end,
    on_notice = function(notice) kinds[#kinds + 1] = notice.kind end,
  }))
  local coll = client:collection(os.getenv("NAME"))
  for i = 1, 30 do
    agents[i] = skynet.newservice("agent")
    assert(skynet.call(agents[i], "lua") == 1)
  end
  assert(coll:get(2))
  for _, agent in ipairs(agents) do
    assert(skynet.call(agent, "lua") == 2)
  end
  local stats = client:stats()
  local counts = { calls, stats.commits, stats.pool.commits, stats.pool.failures.not_found }
  return table.concat(counts, " ") .. " " .. table.concat(kinds, " ")
]]

describe("Skynet services that share a pool", function()
  it("have one total, and write one line of the log for each notice", function()
    local t = suite.open { proxy = true }
    -- The main service's read, which follows one from each agent, finds the server gone.
    t.proxy:inject("cut_reply", { commands = { "find" }, skip = 30, refuse = 2 })
    local result, log = skynet.run(
      { main = MAIN, agent = AGENT },
      { URI = t.uri .. "&maxConnecting=2", NAME = t.name }
    )
    assert.equal("1 0 60 60 ignored_option primary_lost primary_changed", result)
    for _, words in ipairs {
      'the option "maxConnecting"',
      "lost the primary",
      "the primary, %S+ is back",
    } do
      assert.equal(1, select(2, log:gsub("%[:%x+%] mongo_occ: " .. words, "")), log)
    end
  end)
end)
