local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local servers = require "spec.support.servers"
local support = require "spec.watch.support"

local INCREMENT = support.INCREMENT

local function open(options)
  local t = support.open(options)
  t.mine, t.theirs = t.coll:scoped("tenant", "a"), t.coll:scoped("tenant", "b")
  return t
end

describe("a scoped stream", function()
  for name, options in pairs {
    ["random counters"] = { random_start = true },
    ["counters that repeat"] = {},
    ["UUIDs"] = { collection = { version = { type = "uuid" } } },
  } do
    it("has nothing of another scope's document whose id it has taken, with " .. name, function()
      local t = open(options)
      local stream, lines = assert(t.mine:watch { documents = true }), {}
      assert(t.theirs:insert_many { { _id = "taken" }, { _id = "theirs" } })
      assert(t.theirs:update("taken", { ["$set"] = { secret = 1 } }))
      assert(t.theirs:delete("taken"))
      assert(t.mine:insert_many { { _id = "gone" } })
      assert(t.mine:delete("gone"))
      assert(t.mine:insert { _id = "taken" })
      assert(t.mine:update("taken", INCREMENT))
      t:update("taken", { ["$set"] = { shell = 1 } })
      assert(t.mine:insert { _id = "end" })
      repeat
        local event = assert(stream:next())
        assert.equal("a", event.doc.tenant)
        lines[#lines + 1] = table.concat({ event.kind, event.id, (event.paths or {})[1] }, " ")
      until event.id == "end"
      assert.same({ "insert taken", "update taken n", "update taken shell", "insert end" }, lines)
    end)

    it("has nothing from before a document was moved into the scope, with " .. name, function()
      local t = open(options)
      local stream, lines = assert(t.mine:watch()), {}
      local function set(coll, id, path, value)
        assert(coll:update(id, { ["$set"] = { [path] = value or 1 } }))
      end
      for _, id in ipairs { "moved", "shell", "replaced" } do
        assert(t.theirs:insert { _id = id })
        set(t.theirs, id, "secret")
      end
      set(t.coll, "moved", "tenant", "a")
      t:update("shell", { ["$set"] = { tenant = "a" } })
      t:update("replaced", { tenant = "a", version = t:stored("replaced").version })
      set(t.mine, "moved", "own")
      set(t.coll, "moved", "tenant", "b")
      set(t.theirs, "moved", "secret", 2)
      set(t.coll, "moved", "tenant", "a")
      assert(t.mine:insert { _id = "end" })
      -- Once another stream has had them all, they come in one batch.
      local all = assert(t.coll:watch { after = stream:token() })
      repeat
      until assert(all:next()).id == "end"
      repeat
        local event = assert(stream:next())
        lines[#lines + 1] = table.concat({ event.id, (event.paths or {})[1] }, " ")
      until event.id == "end"
      assert.same(
        { "moved tenant", "shell tenant", "replaced", "moved own", "moved tenant", "end" },
        lines
      )
    end)
  end

  it("needs no snapshot for the events that lead up to a document's random counter", function()
    local t = open { random_start = true }
    local stream, all = assert(t.mine:watch()), assert(t.coll:watch())
    assert(t.mine:insert { _id = 2 })
    t:update(2, { ["$set"] = { tenants = 1 } })
    assert(t.mine:update(2, INCREMENT))
    assert(all:next() and all:next() and all:next())
    t:command("profile", 2)
    assert(stream:next() and stream:next() and stream:next())
    t:command("profile", 0)
    local snapshots = { ns = "test." .. t.name, ["command.readConcern.level"] = "snapshot" }
    assert.equal(0, t.other_client:collection("system.profile"):count(snapshots))
  end)

  it("is history_lost at the first answer that the snapshot it needs has gone", function()
    local t = open()
    local stream, all = assert(t.mine:watch()), assert(t.coll:watch())
    assert(t.mine:insert_many { { _id = 2 }, { _id = 3 } })
    assert(all:next() and all:next() and stream:next())
    t:fail_command({ failCommands = { "find" }, errorCode = 239 }, { times = 1 })
    db.fails("history_lost", stream:next())
  end)

  it("has a token that passes another scope's events, and does not spell their ids", function()
    local t = open()
    local stream = assert(t.mine:watch())
    assert(t.mine:insert { _id = 2 })
    local own = assert(stream:next()).token
    assert(t.theirs:insert { _id = "AAAA" })
    local token = clock.wait_until("the token to advance", function()
      db.fails("unchanged", stream:next { timeout = 0.05 })
      return stream:token() ~= own and stream:token()
    end)
    assert.not_matches("41414141", token)
    assert(t.mine:insert { _id = 3 })
    local elsewhere = t:rival():scoped("tenant", "a")
    for _, coll in ipairs { t.mine, elsewhere } do
      assert.equal(3, assert(assert(coll:watch { after = token }):next()).id)
    end
  end)
end)

for name, start in pairs {
  ["a replica set"] = servers.shared_replica_set,
  ["a standalone"] = servers.shared_standalone,
} do
  describe("a scoped wait on " .. name, function()
    it("sleeps through another scope's insert, and wakes for its own", function()
      local t = open { server = start() }
      local doc = support.during(function()
        return t.mine:wait(2, false, { timeout = 8 })
      end, function()
        assert(t.theirs:insert { _id = 2 })
        db.fails("unchanged", t.mine:wait(2, false, { timeout = 0.5 }))
        assert(t.theirs:delete(2))
        assert(t.mine:insert { _id = 2 })
      end)
      assert.equal("a", doc.tenant)
    end)

    it("wakes in each of several scopes, whose paths differ and overlap", function()
      local t = open { server = start() }
      t:put { _id = { realm = 1, n = 2 }, org = { id = 1 }, tenant = "a", version = 1 }
      local id, tasks = t:all({ tenant = "a" })[1]._id, {}
      for i, coll in ipairs {
        t.mine,
        t.coll,
        t.coll:scoped("_id.realm", 1),
        t.coll:scoped("org.id", 1):scoped("org", { id = 1 }),
      } do
        tasks[i] = function()
          return assert(coll:wait(id, 1, { timeout = 8 })).version
        end
      end
      local own_reads = { ns = "test." .. t.name, op = "query", appName = t.app_name }
      own_reads["command.comment"] = { ["$ne"] = "mongo_occ: feed" }
      tasks[5] = function()
        loop.wait_until(function()
          return t.client:stats().in_flight + t.client:stats().queued == 0
        end)
        t:command("profile", 2)
        loop.sleep(0.5)
        t:command("profile", 0)
        assert(t.rivals:update(id, INCREMENT))
        return t.other_client:collection("system.profile"):count(own_reads)
      end
      assert.same({ { 2 }, { 2 }, { 2 }, { 2 }, { 0 } }, loop.run(tasks))
    end)

    it("looks at a document without fetching it, and sees it leave the scope", function()
      local t = open { server = start() }
      t:put { _id = 2, tenant = "a", version = 1, text = ("x"):rep(50000) }
      local profile = t.other_client:collection("system.profile")
      local looks = { ns = "test." .. t.name, ["command.filter"] = { ["$exists"] = true } }
      looks["command.comment"] = "mongo_occ: feed"
      t:command("profile", 2)
      local _, _, failure = support.during(function()
        return t.mine:wait(2, 1, { timeout = 8 })
      end, function()
        t:remove(2)
        t:put { _id = 2, tenant = "b", version = 1, text = ("x"):rep(50000) }
      end)
      t:command("profile", 0)
      assert.equal("not_found", failure.kind)
      assert.is_true(profile:count(looks) > 0)
      looks.responseLength = { ["$gt"] = 5000 }
      assert.equal(0, profile:count(looks))
    end)
  end)
end
