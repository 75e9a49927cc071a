local clock = require "spec.support.clock"
local skynet = require "spec.hosts.support.skynet"
local support = require "spec.leases.support"

if os.getenv("OCC_RUNTIME") ~= "5.4" then
  return -- Skynet brings its own Lua, so one runtime's pass is enough.
elseif not skynet.directory then
  return pending("leases under Skynet: set SKYNET_DIR to a built checkout")
end

local AGENT = [[
  local skynet = require "skynet"
  local timeout = tonumber(os.getenv("TIMEOUT") or 15)
  local client = require("mongo_occ").connect(os.getenv("URI"), { timeout = timeout })
  local coll = client:collection(os.getenv("NAME"))
  local lease
  skynet.start(function()
    skynet.dispatch("lua", function(_, _, id, ttl)
      if id == "exit" then
        skynet.exit()
      elseif id then
        local options = { create = { gold = 0 }, ttl = ttl or 2, save_every = false, timeout = 15 }
        lease = assert(coll:acquire(id, options))
        lease.doc.gold = lease.doc.gold + 1
      end
      skynet.retpack(lease:is_held(), lease.doc.gold)
    end)
  end)
]]

local MAIN = [[
  local function enter(id)
    local agent = skynet.newservice("agent")
    return agent, select(2, skynet.call(agent, "lua", id))
  end
  local agents = {}
  for id = 1, 40 do
    agents[id] = enter(id)
  end
  skynet.sleep(150) -- By now most of them doze.
  skynet.kill(agents[2])
  local _, handed_over = enter(1)
  local _, taken = enter(2)
  local held = 0
  for id = 3, 40 do
    held = held + (skynet.call(agents[id], "lua") and 1 or 0)
  end
  return ("%s %s %s %s"):format(handed_over, skynet.call(agents[1], "lua"), taken, held)
]]

-- With this ttl an agent dozes for longer than the waiter's timeout, so it has to be woken.
local CROWD = [[
  local agents = {}
  for id = 1, 40 do
    agents[id] = skynet.newservice("agent")
    skynet.call(agents[id], "lua", id, 180)
  end
  skynet.sleep(250)
  local gold = 0
  for id = 1, 40, 8 do
    gold = gold + select(2, skynet.call(skynet.newservice("agent"), "lua", id, 180))
  end
  return gold
]]

local ENDS = [[
  local agents = {}
  for id = 1, 20 do
    agents[id] = skynet.newservice("agent")
    skynet.call(agents[id], "lua", id, 60)
  end
  %s
  local began = skynet.now()
  assert(not pcall(skynet.call, agents[1], "lua", "exit"))
  return skynet.now() - began
]]

describe("the leases of Skynet's services", function()
  it("share renewals, are handed over, and are saved when their service is killed", function()
    local t = support.open { proxy = true }
    local result = skynet.run({ agent = AGENT, main = MAIN }, { URI = t.uri, NAME = t.name })
    assert.equal("102 false 2 38", result)
    local updates = 0
    for _, name in ipairs(t.proxy:take_names()) do
      updates = updates + (name == "update" and 1 or 0)
    end
    -- Each agent stores its record. Renewing alone, it would send three more within one ttl.
    assert.is_true(updates < 3 * 40, updates .. " updates")
  end)

  it("are saved and released by skynet.exit and skynet.abort", function()
    local t = support.open()
    local _, log = skynet.run(
      { agent = AGENT, main = ENDS:format("") },
      { URI = t.uri, NAME = t.name }
    )
    assert.same({ 101, 19 }, { t:stored(1).gold, t.rivals:count { gold = 1 } })
    assert.equal(0, t.rivals:count { ["_occ.lease.holder"] = { ["$exists"] = true } })
    assert.not_matches("mongo_occ:", log)
  end)

  it("hold up an abort in an outage only once, and say what was not saved", function()
    local t = support.open()
    local outage = ([[
      local occ = require "mongo_occ"
      local data = { failCommands = { "update", "bulkWrite" }, errorCode = 91, appName = %q }
      local fail =
        occ.ordered("configureFailPoint", "failCommand", "mode", "alwaysOn", "data", data)
      assert(occ.connect(os.getenv("URI")):command(fail, { db = "admin" }))
    ]]):format(t.app_name)
    t:fail_command { failCommands = { "distinct" }, errorCode = 91 } -- For its clean-up.
    local began = clock.now()
    local _, _, errors = skynet.run(
      { agent = AGENT, main = ENDS:format(outage) },
      { URI = t.uri, NAME = t.name, TIMEOUT = "1" }
    )
    assert.is_true(clock.now() - began < 15) -- One timeout for each would be 20 s.
    assert.equal(20, select(2, errors:gsub('edits to "gold"', "")))
  end)

  it("are handed over by idle agents in a crowd", function()
    local t = support.open()
    assert.equal(
      "110",
      (skynet.run({ agent = AGENT, main = CROWD }, { URI = t.uri, NAME = t.name }))
    )
  end)
end)
