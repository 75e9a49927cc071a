-- When the lease of a silent holder can be taken.
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loops = require "spec.hosts.support.loops"
local occ = require "mongo_occ"
local on_one_runtime = require("spec.many.support").on_one_runtime
local options = require "mongo_occ.options"
local support = require "spec.leases.support"

describe("after an outage longer than the ttl", function()
  on_one_runtime(it, "a holder saves before a login that reached the server first", function()
    local loop, gold = loops.polling(), nil
    local t = support.open { proxy = true, client = { host = loop.host } }
    local second = db.connect(t.server:uri(t.database), { host = loop.host }):collection(t.name)
    local settings, events = support.watched { ttl = 2 }
    loop.spawn(function()
      assert(t.coll:acquire(1, settings)).doc.gold = 7
      t.proxy:silence()
      repeat
        loop.sleep(0.05)
      until events[1]
      loop.sleep(0.2)
      loop.spawn(function()
        local lease = assert(second:acquire(1))
        gold = lease.doc.gold
        assert(lease:release())
      end)
      loop.sleep(0.2)
      t.proxy:heal()
    end)
    loop.run()
    assert.same({ 7, { "lost" } }, { gold, events })
  end)
end)

describe("a dead holder", function()
  local function set_record(t, update)
    local statement = { q = { _id = t:stored(1)._occ.lease.holder }, u = update }
    t:command("update", "occ_leases", "updates", { statement })
  end

  it("is outwaited where no timeout is set, and only there", function()
    local usual = options.DEFAULT_TIMEOUT
    finally(function()
      options.DEFAULT_TIMEOUT = usual
    end)
    local t = support.open()
    local function open(client, collection)
      local coll = db.connect(t.uri, client):collection(t.name, collection)
      assert(coll:get(1, { timeout = 15 }))
      return coll
    end
    options.DEFAULT_TIMEOUT = 0.4
    local patient = open()
    local hasty = { open { timeout = 0.4 }, open(nil, { timeout = 0.4 }) }
    assert(t.coll:acquire(1, { ttl = 1.6 }))
    for _, coll in ipairs(hasty) do
      db.fails("leased", coll:acquire(1))
    end
    assert(patient:acquire(1))
  end)

  it("loses its lease to an acquire that does not ask, and to repeated short ones", function()
    local t = support.open()
    assert(t.coll:acquire(1, { ttl = 0.3 }))
    clock.sleep(0.35)
    assert(t.rivals:acquire(1, { hand_over = false, ttl = 0.3 }))
    clock.sleep(0.35)
    local third = db.connect(t.uri):collection(t.name)
    clock.wait_until("a short acquire", function()
      return third:acquire(1, { timeout = 0.2 })
    end, 20)
  end)

  it("has no grace once it would have given up", function()
    local t = support.open()
    assert(t.coll:acquire(1))
    set_record(t, { ["$set"] = { expires = occ.date_ms((os.time() - 400) * 1000), grace = 600 } })
    assert(t.rivals:acquire(1, { timeout = 10 }))
  end)

  it("has no second grace, with a record as 0.2.0 stored it", function()
    local t = support.open()
    local lease = assert(t.coll:acquire(1))
    set_record(t, { expires = occ.date_ms((os.time() - 5) * 1000) })
    db.fails("leased", t.rivals:acquire(1, { timeout = 0.2 }))
    set_record(t, { ["$set"] = { grace_ends = occ.date_ms((os.time() - 1) * 1000) } })
    assert(t.rivals:acquire(1, { timeout = 3 }))
    lease.doc.gold = 1
    db.fails("lease_lost", lease:save())
  end)
end)
