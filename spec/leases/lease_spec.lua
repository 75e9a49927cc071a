local clock = require "spec.support.clock"
local db = require "spec.support.db"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local support = require "spec.leases.support"

local open, watched, pay = support.open, support.watched, support.pay

describe("a lease", function()
  it("is loaded only when it is used", function()
    local source = [[
      require("mongo_occ").connect("mongodb://127.0.0.1/test"):maintain()
      print(package.loaded["mongo_occ.lease"])
    ]]
    assert.equal("nil\n", process.lua_source(source):finish())
  end)

  for _, type in ipairs { "counter", "timestamp", "date", "uuid" } do
    for _, guard in ipairs { "version", "document" } do
      it(("creates, merges and releases with a %s and the %s guard"):format(type, guard), function()
        local settings = { version = { type = type }, guard = guard, int_keys = { "bag" } }
        local t = open { collection = settings }
        local made = assert(t.coll:acquire(2, { create = { bag = { [7] = 1 } }, name = "a" }))
        made.doc.bag[9] = 2
        assert.equal("a", support.holder(t, 2))
        assert.is_true(made:release())
        assert.same({ ["7"] = 1, ["9"] = 2 }, t:stored(2).bag)

        local options, events = watched()
        local lease = assert(t.coll:acquire(1, options))
        lease.doc.gold = lease.doc.gold - 30
        pay(t, 5)
        assert.equal(lease.doc, lease:save())
        assert.equal(75, lease.doc.gold)
        assert.is_true(lease:is_held())
        assert.is_true(lease:release())
        assert.is_false(lease:is_held())
        assert.same({ "changed gold", "released" }, events)
        assert.equal(75, t:stored(1).gold)
        assert.is_nil(support.holder(t))
      end)
    end
  end

  it("advances the version when taken, and releases with its last save in one write", function()
    local t = open()
    local lease = assert(t.coll:acquire(1))
    assert.equal(2, lease.doc.version)
    lease.doc.gold = 1
    assert(lease:release())
    assert.same({ 1, 3 }, { t:stored(1).gold, t:stored(1).version })
  end)

  it("merges with other writers where the collection has no rules", function()
    local t = db.open()
    local lease = assert(t.coll:acquire(1, { create = {} }))
    lease.doc.mine = 1
    assert(t:rival():update_if(1, 1, { ["$set"] = { theirs = 2 } }, support.WHILE_LEASED))
    assert(lease:release())
    assert.same({ 1, 2 }, { t:stored(1).mine, t:stored(1).theirs })
  end)

  it("merges a reset of every player, which leaves the lease in place", function()
    local t = open()
    local lease = assert(t.coll:acquire(1, { name = "east" }))
    lease.doc.gold = 70
    assert(
      t.rivals:update_many(
        occ.ALL,
        { { ["$replaceWith"] = { gold = 110, day = 2 } } },
        support.WHILE_LEASED
      )
    )
    assert(lease:save())
    assert.same({ 80, 2, "east" }, { lease.doc.gold, lease.doc.day, support.holder(t) })
  end)

  it("removes the records of holders that are long dead", function()
    local t = open()
    local function record(id, age)
      return { _id = t.name .. id, expires = occ.date_ms((os.time() - age) * 1000) }
    end
    t:command("insert", "occ_leases", "documents", { record("old", 3600), record("new", 5) })
    assert(t.coll:acquire(1))
    local records = t.other_client:collection("occ_leases")
    assert(records:get(t.name .. "new"))
    db.fails("not_found", records:get(t.name .. "old"))
  end)

  it("is refused at once without hand_over, and after the timeout with it", function()
    local t = open()
    assert(t.coll:acquire(1))
    local refusal = db.fails("leased", t.rivals:acquire(1, { hand_over = false }))
    assert.matches("^.+:%d+$", refusal.holder)
    assert.matches("try again later.*hand_over = true", refusal.message)
    local late = db.fails("leased", t.rivals:acquire(1, { timeout = 0.3 }))
    assert.equal(refusal.holder, late.holder)
    assert.matches("try again.*timeout longer than its ttl", late.message)
    assert.equal(2, t:stored(1).version)
  end)

  it("is not handed to a waiter that has gone", function()
    local t = open()
    local lease = assert(t.coll:acquire(1))
    db.fails("leased", t.rivals:acquire(1, { timeout = 0.2 }))
    clock.sleep(0.3)
    t.client:maintain()
    assert.is_true(lease:is_held())
  end)

  it("is handed over with what on_end has edited, even within one client", function()
    local t, ends = open(), {}
    local first = assert(t.coll:acquire(1, {
      on_end = function(lease, why)
        ends[#ends + 1], lease.doc.gold = why, 7
      end,
    }))
    assert.equal(7, assert(t.coll:acquire(1)).doc.gold)
    assert.is_false(first:is_held())
    assert.is_true(first:release())
    assert.same({ "handed_over" }, ends)
    first.doc.gold = 8
    db.fails("lease_lost", first:release())
  end)

  it("expires by itself, and is renewed without a new version", function()
    local t = open()
    local lease = assert(t.coll:acquire(1, { ttl = 0.4, save_every = false }))
    clock.sleep(0.45)
    assert.is_false(lease:is_held())
    support.maintain_until(t.client, "a renewal", function()
      return lease:is_held()
    end)
    assert.equal(2, t:stored(1).version)
    assert(t.rivals:acquire(1))
    assert.is_false(lease:is_held())
  end)

  describe("that another has taken", function()
    local ways = {
      ["lease:save"] = function(_, lease)
        return lease:save()
      end,
      ["lease:release"] = function(_, lease)
        return lease:release()
      end,
      ["save"] = function(t, lease)
        return t.coll:save(lease.doc, { otherwise = "mine" })
      end,
      ["save without merge"] = function(t, lease)
        return t.coll:save(lease.doc, { merge = false })
      end,
      ["refresh"] = function(t, lease)
        return t.coll:refresh(lease.doc)
      end,
    }
    for name, way in pairs(ways) do
      it("is lease_lost for " .. name .. ", even after the other has let go", function()
        local t, options, events = open(), watched()
        local lease = assert(t.coll:acquire(1, options))
        local thief = support.steal(t)
        thief.doc.gold, lease.doc.gold = 150, 70
        assert(thief:release())
        db.fails("lease_lost", way(t, lease))
        db.fails("lease_lost", way(t, lease))
        t.client:maintain()
        assert.same({ 150, 70, false }, { t:stored(1).gold, lease.doc.gold, lease:is_held() })
        assert.same({ "lost" }, events)
      end)
    end

    it("does not land on a document that was made again at its version", function()
      local t = open()
      local lease = assert(t.coll:acquire(2, { create = { gold = 1 } }))
      t:remove(2)
      assert(t.rivals:acquire(2, { create = { gold = 1 } }))
      lease.doc.gold = 2
      db.fails("lease_lost", lease:save())
      assert.equal(1, t:stored(2).gold)
    end)

    it("ends the holder's other leases, and saves them", function()
      local t, options, events = open(), watched { ttl = 0.5, create = {} }
      assert(t.coll:acquire(1, options)).doc.gold = 0
      assert(t.coll:acquire(2, options)).doc.gold = 5
      support.steal(t)
      support.maintain_until(t.client, "the ends", function()
        return events[3]
      end)
      table.sort(events)
      assert.same({ "lease_lost", "lost", "lost" }, events)
      assert.same({ 100, 5 }, { t:stored(1).gold, t:stored(2).gold })
      assert(assert(t.coll:acquire(2, { ttl = 0.5 })):release())
    end)
  end)

  it("ends when its document is deleted, and does not bring it back", function()
    local t, options, events = open(), watched()
    local lease = assert(t.coll:acquire(1, options))
    t:remove(1)
    lease.doc.gold = 1
    db.fails("not_found", lease:save())
    assert.same({ "lost" }, events)
    assert.is_nil(t:stored(1))
  end)

  it("saves and refreshes in the background, and reports what fails", function()
    local t, options, events = open(), watched { save_every = 0.05 }
    local lease = assert(t.coll:acquire(1, options))
    local function await(count)
      support.maintain_until(t.client, "a callback", function()
        return events[count]
      end)
    end
    pay(t, 5)
    await(1)
    lease.doc.bad = print
    await(2)
    lease.doc.bad, lease.doc.gold = nil, lease.doc.gold + 1
    support.maintain_until(t.client, "the save", function()
      return t:stored(1).gold == 106
    end)
    assert.same({ "changed gold", "invalid" }, { events[1], events[2] })
  end)

  it("is refused by save_atomically, which names transact", function()
    local t = open()
    local lease, guild = assert(t.coll:acquire(1)), assert(t.coll:insert { _id = 2, gold = 0 })
    lease.doc.gold, guild.gold = 70, 30
    assert.error_matches(function()
      t.client:save_atomically { guild, lease.doc }
    end, "document 2 is a leased table.*transact")
    assert.same({ 100, 0 }, { t:stored(1).gold, t:stored(2).gold })
  end)

  it("keeps the lease and the edits when a release fails", function()
    local t = open()
    local lease = assert(t.coll:acquire(1))
    lease.doc.name = "mine"
    assert(t.rivals:update_if(1, 2, { ["$set"] = { name = "theirs" } }, support.WHILE_LEASED))
    db.fails("conflict", lease:release())
    assert.is_true(lease:is_held())
    assert(lease:release { otherwise = "mine" })
    assert.equal("mine", t:stored(1).name)
  end)

  it("lets go when the last save of a hand-over keeps failing", function()
    local t, options, events = open(), watched { ttl = 0.6 }
    local other = assert(t.coll:acquire(2, { create = {}, ttl = 0.6 }))
    local lease = assert(t.coll:acquire(1, options))
    lease.doc.gold, lease.doc.bad = 1, print
    assert.equal(100, assert(t.coll:acquire(1)).doc.gold)
    assert.same({ "handed_over", "invalid", "invalid" }, { events[1], events[2], events[3] })
    assert.equal(1, lease.doc.gold)
    assert(other:release())
  end)

  it("shows its holder to a function, which can decline", function()
    local t = open()
    local function offline_only(doc)
      return not t.rivals:holder(doc), t.rivals:holder(doc)
    end
    local lease = assert(t.coll:acquire(1, { name = "$east" }))
    assert.equal(
      "$east",
      db.fails("aborted", t.rivals:modify(1, offline_only, support.WHILE_LEASED)).reason
    )
    assert(lease:release())
    assert(t.rivals:modify(1, offline_only))
  end)

  it("is released with all the others, or is named in a partial failure", function()
    local t = open { proxy = true }
    local others, leases = t.client:collection(db.unique_name()), {}
    for id = 1, 60 do
      leases[id] = assert((id <= 30 and t.coll or others):acquire(id, { create = {} }))
      leases[id].doc.n = id
    end
    leases[5].doc.bad = print
    t.proxy:take_names()
    local partial = db.fails("partial", t.client:release_all())
    assert.same({ "update", "update" }, t.proxy:take_names())
    assert.matches("1 of 60 .* 5: ", partial.message)
    assert.same({ true, false }, { leases[5]:is_held(), leases[6]:is_held() })
    leases[5].doc.bad = nil
    assert.is_true(t.client:release_all())
    assert.same({ 5, 60 }, { t:stored(5).n, others:get(60).n })
  end)

  it("takes a where key, and names what is wrong with a key or an option", function()
    local t = open()
    assert(assert(t.coll:acquire(occ.where("gold", 100))):release())
    db.fails("not_found", t.coll:acquire(2))
    db.fails("invalid", t.coll:acquire(2, { create = { bad = print } }))
    for name, value in pairs { ttl = 0, save_every = true, name = "", on_end = 1, other = 1 } do
      assert.error_matches(function()
        t.coll:acquire(1, { [name] = value })
      end, name)
    end
  end)

  it("hears that it is lost, though the client's other leases are all past saving", function()
    local t, options, events = open(), support.watched()
    local lease = assert(t.coll:acquire(1, options))
    local stuck = assert(t.coll:acquire(2, { create = {} }))
    local state = require "mongo_occ.lease.state"
    state.change(stuck, "leaving", "released")
    state.change(stuck, "last_save")
    state.change(stuck, "orphaned")
    stuck.give_up, stuck.busy_until = 0, math.huge -- As if no try to clear it had been answered.
    assert(t.rivals:delete(1))
    lease.doc.gold = 1
    db.fails("not_found", t.coll:save(lease.doc))
    t.client:maintain()
    assert.same({ "lost" }, events)
  end)

  if _VERSION >= "Lua 5.4" then
    it("is released at the end of its block", function()
      local t = open()
      assert(load("local lease <close> = ...; lease.doc.gold = 3"))(assert(t.coll:acquire(1)))
      assert.equal(3, t:stored(1).gold)
      assert.is_nil(support.holder(t))
    end)
  end
end)
