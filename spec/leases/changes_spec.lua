-- What others do to a leased document reaches its holder with no save.
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local servers = require "spec.support.servers"
local support = require "spec.leases.support"

local GIFT = { ["$set"] = { gift = 1 } }

for kind, start in pairs {
  ["a replica set"] = servers.shared_replica_set,
  ["a standalone"] = servers.shared_standalone,
} do
  describe("a lease that is never saved, on " .. kind, function()
    it("hears of an update and of a delete at `maintain`, and keeps its play unsaved", function()
      local t = support.open { server = start() }
      local options, events = support.watched()
      local lease = assert(t.coll:acquire(1, options))
      lease.doc.gold = 70
      assert(t.rivals:update(1, GIFT))
      support.maintain_until(t.client, "on_change", function()
        return events[1]
      end)
      assert.same({ 1, 70, 100 }, { lease.doc.gift, lease.doc.gold, t:stored(1).gold })
      assert(t.rivals:delete(1))
      support.maintain_until(t.client, "on_end", function()
        return events[3]
      end)
      assert.same({ "changed gift", "not_found", "lost" }, events)
    end)

    it("is lost when its document is made again at the same version, under a new lease", function()
      local t = db.open { server = start(), client = { host = loop.host } }
      local options, events = support.watched { create = {} }
      loop.run {
        function()
          local first = assert(t.coll:acquire(1, options))
          assert(t:rival():delete(1))
          local second = assert(t:rival():acquire(1, { create = {} }))
          assert.equal(first.doc.version, second.doc.version)
          local deadline = clock.now() + 10
          loop.wait_until(function()
            return events[1] or clock.now() > deadline
          end)
          assert.same({ false, true }, { first:is_held(), second:is_held() })
          assert(second:release())
        end,
      }
      assert.same({ "lost" }, events)
    end)
  end)
end

describe("a lease's own saves", function()
  it("make it read nothing, however late their replies come", function()
    local t = support.open { proxy = true }
    local lease = assert(t.coll:acquire(1, { save_every = false }))
    local function reads_during(work)
      t:command("profile", 2)
      work()
      for _ = 1, 8 do
        clock.sleep(0.05)
        t.client:maintain()
      end
      t:command("profile", 0)
      local filter = {
        ns = "test." .. t.name,
        op = "query",
        appName = t.app_name,
        ["command.projection"] = { ["$exists"] = false },
      }
      return t.other_client:collection("system.profile"):count(filter)
    end
    local reads = reads_during(function()
      t.proxy:inject("hold_reply", { commands = { "update" }, delay = 0.3 })
      for gold = 1, 10 do
        lease.doc.gold = gold
        assert(gold % 2 == 0 and t.coll:save(lease.doc) or lease:save())
        t.client:maintain()
      end
    end)
    assert.equal(0, reads)
    reads = reads_during(function()
      assert(t.rivals:update(1, GIFT))
      support.maintain_until(t.client, "the gift", function()
        return lease.doc.gift
      end)
    end)
    assert.equal(1, reads)
  end)
end)

describe("a background save with no edits", function()
  it("reads nothing", function()
    local t, saves = support.open(), 0
    local function count()
      saves = saves + 1
    end
    assert(t.coll:acquire(1, { save_every = 0.05, on_save = count }))
    t:command("profile", 2)
    support.maintain_until(t.client, "three saves", function()
      return saves >= 3
    end)
    t:command("profile", 0)
    local reads = { ns = "test." .. t.name, ["command.comment"] = { ["$ne"] = "mongo_occ: feed" } }
    assert.equal(0, t.other_client:collection("system.profile"):count(reads))
  end)

  it("leaves the next ones to clear the log, and to save play", function()
    local t = support.open()
    local lease = assert(t.coll:acquire(1, { save_every = 600 }))
    local function save_now()
      lease.due = 0
      t.client:maintain()
      return t:stored(1)
    end
    local first = save_now()._occ.lease.write
    assert(t.rivals:update(1, { ["$inc"] = { gold = 5 } }))
    support.maintain_until(t.client, "the update", function()
      return lease.doc.gold == 105
    end)
    assert.equal(first + 1, save_now()._occ.lease.write)
    assert.equal(first + 1, save_now()._occ.lease.write)
    lease.doc.gold = 106
    assert.equal(106, save_now().gold)
  end)
end)

describe("a change that a lease cannot merge", function()
  it("is read once", function()
    local t = support.open()
    local lease = assert(t.coll:acquire(1, { save_every = false }))
    lease.doc.name = "mine"
    t:update(1, { ["$set"] = { name = "theirs" }, ["$inc"] = { version = 1 } })
    local waiter = lease.waiter
    support.maintain_until(t.client, "a read", function()
      return lease.waiter ~= waiter
    end)
    waiter = lease.waiter
    for _ = 1, 10 do
      clock.sleep(0.05)
      t.client:maintain()
    end
    assert.equal(waiter, lease.waiter)
    assert.equal("mine", lease.doc.name)
    assert(t.coll:refresh(lease.doc, { discard = true }))
    assert(lease:release())
  end)
end)
