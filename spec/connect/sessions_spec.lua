-- What a closed client leaves on the server. C does the work, so one runtime.
if os.getenv("OCC_RUNTIME") ~= "5.4" then
  return
end

local clock = require "spec.support.clock"
local db = require "spec.support.db"
local occ = require "mongo_occ"

local function listed(server)
  assert(server:admin("refreshLogicalSessionCacheNow", 1))
  local ids, client = {}, db.connect(server:uri "config")
  for session in client:cursor { find = "system.sessions" } do
    ids[tostring(session._id.id)] = true
  end
  client:close()
  return ids
end

-- The sessions of the commands that the clients of `t` have sent while `work` ran.
local function used(t, work)
  t:command("profile", 2)
  local ok, problem = pcall(work)
  t:command("profile", 0)
  assert(ok, problem)
  local ids, filter = {}, { appName = t.app_name, ["command.lsid"] = { ["$exists"] = true } }
  for entry in t.other_client:cursor(occ.ordered("find", "system.profile", "filter", filter)) do
    ids[tostring(entry.command.lsid.id)] = entry.op
  end
  return ids
end

local function wait_until_ended(server, ids)
  clock.wait_until("the sessions to end", function()
    local left = listed(server)
    for id, operation in pairs(ids) do
      if left[id] then
        return false, operation
      end
    end
    return true
  end, 20)
end

describe("a closed client's sessions", function()
  it("are ended, those of its writes and cursors too", function()
    local t, clients = db.open(), {}
    t:put({ _id = "a" }, { _id = "b" })
    local ids = used(t, function()
      for i = 1, 20 do
        clients[i] = db.connect(t.uri)
        assert(clients[i]:collection(t.name):insert { _id = i })
        for _ in clients[i]:cursor(occ.ordered("find", t.name, "batchSize", 10)) do
        end
      end
    end)
    local count, present = 0, listed(t.server)
    for id in pairs(ids) do
      count = count + (present[id] and 1 or 0)
    end
    assert.is_true(count > 20, count)
    for _, client in ipairs(clients) do
      client:close()
    end
    wait_until_ended(t.server, ids)
  end)

  for fault, rule in pairs {
    cut_reply = { commands = { "insert" } },
    -- The first copy is answered in the end, but a repeat is still on its way.
    hold_reply = { commands = { "insert" }, delay = 2.6 },
  } do
    it("stay where a copy of a write may yet arrive: " .. fault, function()
      local t = db.open { proxy = true }
      t.proxy:inject(fault, rule)
      if fault == "hold_reply" then
        t.proxy:inject("hold_request", { commands = { "insert" }, fraction = 1 })
      end
      local others, doubtful =
        used(t, function()
          assert(t.coll:insert { _id = 1 })
          assert(t.coll:get(1))
        end), nil
      t.proxy:release()
      for id, operation in pairs(others) do
        doubtful = operation == "insert" and id or doubtful
      end
      others[doubtful] = nil
      assert(next(others))
      assert(listed(t.server)[doubtful])
      t.client:close()
      wait_until_ended(t.server, others)
      assert.is_true(listed(t.server)[doubtful])
    end)
  end
end)
