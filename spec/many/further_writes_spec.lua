local db = require "spec.support.db"
local keys = require "spec.once.support"
local occ = require "mongo_occ"
local support = require "spec.many.support"
local updates = require "spec.updates.support"

local ADD, column = updates.ADD, support.column

describe("a transaction's further writes", function()
  local t, audit, runs

  local function open(options)
    t, runs = db.open(options), 0
    audit = t.client:collection(db.unique_name())
    t:command("create", audit.name)
    assert(t.coll:insert_many { { _id = 1, n = 0 }, { _id = 2, n = 0 } })
  end

  -- Adds one to document 1, and returns these writes.
  local function carry(writes, opts)
    return t.client:transact({ { t.coll, 1 } }, function(doc)
      runs, doc.n = runs + 1, doc.n + 1
      return writes
    end, opts)
  end

  local function check_nothing_landed()
    assert.same({ 0, 0 }, column(t:all { _id = { ["$in"] = { 1, 2 } } }, "n"))
    assert.equal(0, audit:count())
  end

  it("land with the entries, and read nothing", function()
    open { proxy = true }
    t.proxy:take_names()
    local docs, info = assert(carry {
      occ.insert(audit, { what = "sale" }),
      occ.update(t.coll, 2, ADD),
      occ.insert(audit, { _id = "named" }),
    })
    local sent = { "find", "update", "insert", "update", "insert", "commitTransaction" }
    assert.same(sent, t.proxy:take_names())
    assert.same({ 1, 1 }, { #docs, docs[1].n })
    assert.same({ { _id = 1, n = 1, version = 2 }, { _id = 2, n = 1, version = 2 } }, t:all())
    assert.same({ "sale", "named" }, { assert(audit:get(info.inserted[1])).what, info.inserted[2] })
    assert.is_number(assert(audit:get("named")).version)
  end)

  it("are made once when a conflict runs the function again", function()
    open()
    local _, info = assert(t.client:transact({ { t.coll, 1 } }, function(doc)
      runs = runs + 1
      assert(runs > 1 or t:rival():update(1, ADD))
      return { occ.insert(audit, { saw = doc.n }), occ.update(t.coll, 2, ADD) }
    end))
    local rows = assert(audit:find())
    assert.same({ 2, { 1 }, 1 }, { runs, column(rows, "saw"), t:stored(2).n })
    assert.same({ rows[1]._id }, info.inserted)
    assert.same({ true, false }, { info.changed, info.entries[1].changed })
  end)

  it("fail the call with not_found, exists or the server's refusal, and name their key", function()
    open()
    local row = occ.insert(audit, {})
    assert.equal(9, db.fails("not_found", carry { row, occ.update(t.coll, 9, ADD) }).key)
    db.fails("not_found", carry { row, occ.update(t.coll, occ.where("name", "x"), ADD) })
    assert.equal(2, db.fails("exists", carry { row, occ.insert(t.coll, { _id = 2 }) }).key)
    db.fails("server", carry { row, occ.update(t.coll, 2, { ["$push"] = { n = 1 } }) })
    assert.equal(4, runs)
    check_nothing_landed()
  end)

  it("are checked as insert and update check them", function()
    open()
    local strict = t.client:collection(audit.name, {
      validate = function(row)
        return row.by ~= nil, "by whom?"
      end,
    })
    assert.equal("by whom?", db.fails("invalid", carry { occ.insert(strict, {}) }).reason)
    db.fails("invalid", carry { occ.insert(audit, { text = "\255" }) })
    db.fails("invalid", carry { occ.update(t.coll, 2, { n = 1 }) })
    db.fails("invalid", carry { occ.update(t.coll, 2, { ["$set"] = { version = 1 } }) })
    t:put { _id = 3, version = "three" }
    db.fails("invalid", carry { occ.update(t.coll, 3, ADD) })
    check_nothing_landed()
  end)

  it("take a where key that finds one document, and array filters", function()
    open()
    t:put(
      { _id = 3, name = "a", list = { 1, 5 } },
      { _id = 4, name = "b" },
      { _id = 5, name = "b" }
    )
    local raise = { ["$inc"] = { ["list.$[big]"] = 1 } }
    local opts = { array_filters = { { big = { ["$gt"] = 2 } } } }
    assert(carry { occ.update(t.coll, occ.where("name", "a"), raise, opts) })
    assert.same({ _id = 3, name = "a", list = { 1, 6 }, version = 1 }, t:stored(3))
    db.fails("invalid", carry { occ.update(t.coll, occ.where("name", "b"), ADD) })
  end)

  updates.each_way(function(title, open_with, add)
    it("advance versions in one attempt, with " .. title, function()
      t = open_with { random_start = true }
      local held = assert(t.coll:insert_many { { _id = 1, n = 0 }, { _id = 2, n = 0 } })
      t:put { _id = 3, n = 0 }
      held[3] = assert(t.coll:get(3))
      assert(carry({ occ.update(t.coll, 2, add), occ.update(t.coll, 3, add) }, { attempts = 1 }))
      for i = 2, 3 do
        assert.equal(1, t:stored(i).n)
        assert.are_not.equal(t.coll:etag(held[i]), t.coll:etag(assert(t.coll:get(i))))
      end
      assert.is_true(t.coll.version_type ~= "counter" or t:stored(3).version >= 1e13)
    end)

    it("follow the earlier writes to their document, with " .. title, function()
      t = open_with()
      assert(t.coll:insert { _id = 1, n = 0 })
      t:put { _id = 2, n = 0 }
      local writes = { occ.insert(t.coll, { _id = 3, n = 0 }) }
      for _, id in ipairs { 1, 2, 3, 1, 2, 3 } do
        writes[#writes + 1] = occ.update(t.coll, id, add)
      end
      if t.coll.version_type == "timestamp" and add[1] then
        assert.matches("operators", db.fails("invalid", carry(writes)).message)
        return
      end
      local docs = assert(carry(writes, { attempts = 1 }))
      assert.same({ 3, 2, 2 }, column(t:all(), "n"))
      assert.equal(3, docs[1].n)
      docs[1].n = 10
      assert(t.coll:save(docs[1]))
    end)
  end)

  it("do not find an entry that the function has deleted, or moved from their key", function()
    open()
    db.fails(
      "not_found",
      t.client:transact({ { t.coll, 1 } }, function(doc)
        occ.delete(doc)
        return { occ.update(t.coll, 1, ADD) }
      end)
    )
    db.fails("not_found", carry { occ.update(t.coll, occ.where("_id", 1, "n", 0), ADD) })
    check_nothing_landed()
  end)

  it("may be one alone, or none", function()
    open()
    assert.equal(1, #select(2, assert(carry(occ.insert(audit, {})))).inserted)
    assert.same({}, select(2, assert(carry {})).inserted)
  end)

  it("raise where a write would be dropped, or is none", function()
    open()
    local function raises(text, fn)
      assert.error_matches(function()
        t.client:transact({ { t.coll, 1 } }, function(doc)
          doc.n = 5
          return fn(doc)
        end)
      end, text)
    end
    raises("return", function()
      occ.insert(audit, {})
    end)
    raises("return", function()
      occ.update(t.coll, 2, ADD)
      return { occ.insert(audit, {}) }
    end)
    raises("return", function()
      occ.update(t.coll, 2, ADD)
      return occ.insert(audit, {})
    end)
    raises("return", function()
      occ.insert(audit, {})
      return {}
    end)
    raises("one list", function()
      return occ.insert(audit, {}), occ.update(t.coll, 2, ADD)
    end)
    raises("no holes", function()
      return { nil, occ.insert(audit, {}) }
    end)
    raises("item 1", function()
      return { { n = 1 } }
    end)
    raises("occ.replace%(doc, new%)", function()
      return occ.replace { n = 1 }
    end)
    raises("another client", function()
      return { occ.insert(t:rival(), {}) }
    end)
    raises("collection", function()
      return { occ.insert("audit", {}) }
    end)
    raises("once", function()
      return { occ.update(t.coll, 2, ADD, { once = "k" }) }
    end)
    check_nothing_landed()
  end)

  it("count towards the limit of 5000 documents", function()
    open()
    local writes = {}
    for i = 1, 5000 do
      writes[i] = occ.insert(audit, {})
    end
    assert.matches("5000", db.fails("invalid", carry(writes)).message)
  end)

  for _, fault in ipairs {
    { "cut_reply", "commitTransaction" },
    { "cut_request", "commitTransaction" },
    { "cut_reply", "insert" },
  } do
    it(("land once: %s of %s"):format(fault[1], fault[2]), function()
      open { proxy = true }
      t.proxy:inject(fault[1], { commands = { fault[2] } })
      local _, info = assert(carry { occ.update(t.coll, 2, ADD), occ.insert(audit, {}) })
      assert.same({ 1, 1, 1 }, { runs, t:stored(2).n, t.proxy:faults().total })
      assert.same(info.inserted, column(assert(audit:find()), "_id"))
    end)
  end

  describe("with once", function()
    local function order(key)
      local writes = {
        occ.insert(audit, {}),
        occ.update(t.coll, 2, ADD),
        occ.insert(audit, { _id = occ.ordered("key", key, "at", occ.date_ms(5)) }),
      }
      return t.client:transact({ { t.coll, 1 } }, function()
        return writes
      end, { once = key, timeout = t.proxy and 1 or nil })
    end

    it("land once, and a replay has their ids, from the archive too", function()
      open { uri = keys.QUICK }
      local first = select(2, assert(order("k"))).inserted
      local function check_replay()
        local _, info = assert(order("k"))
        assert.same({ true, first }, { info.replayed, info.inserted })
        assert.same({ 2, 1 }, { audit:count(), t:stored(2).n })
        assert(audit:get(info.inserted[2]))
      end
      check_replay()
      keys.fill(t.coll, "other", keys.FULL + 1)
      assert.is_false(keys.holds(t, "k"))
      check_replay()
    end)

    it("tell a repeat after unknown what was inserted", function()
      open { proxy = true }
      t.proxy:inject("cut_reply", { commands = { "commitTransaction" }, fraction = 1 })
      db.fails("unknown", order("k"))
      t.proxy:heal()
      local _, info = assert(order("k"))
      assert.same({ true, 2, 1 }, { info.replayed, audit:count(), t:stored(2).n })
      assert.equal(2, #assert(audit:find { _id = { ["$in"] = info.inserted } }))
    end)

    it("refuse more ids than a key keeps", function()
      open()
      local writes = {}
      for i = 1, 300 do
        writes[i] = occ.insert(audit, {})
      end
      assert.matches("4 KiB", db.fails("invalid", carry(writes, { once = "k" })).message)
      check_nothing_landed()
      assert(carry({ (table.unpack or unpack)(writes, 1, 200) }, { once = "k" }))
    end)

    it("are the way on for a row with a fresh id", function()
      open()
      local function with_row()
        local entries = { { t.coll, 1 }, { audit, occ.object_id(), create = {} } }
        return t.client:transact(entries, support.increment, { once = "k" })
      end
      assert(with_row())
      assert.matches("occ.insert", db.fails("invalid", with_row()).message)
    end)
  end)
end)
