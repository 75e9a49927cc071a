local db = require "spec.support.db"
local occ = require "mongo_occ"
local support = require "spec.many.support"

local column = support.column

describe("get_many", function()
  it("keeps the order of the keys, with false for a missing one", function()
    local t = db.open { proxy = true }
    support.seed(t, 3)
    assert.same({ 3, 1, 2 }, column(assert(t.coll:get_many { 3, 1, 2 }), "_id"))
    assert.same({ "find" }, t.proxy:take_names())
    assert.same({ false, 2, false, 1 }, column(assert(t.coll:get_many { 9, 2, 8, 1 }), "_id"))
    assert.same({ "find", "find" }, t.proxy:take_names())
    assert.same({ false, false }, t.coll:get_many { 8, 9 })
    assert.same({}, t.coll:get_many {})
    assert.same({ "find" }, t.proxy:take_names())
  end)

  it("gives a repeated key a table for each place", function()
    local t = db.open()
    support.seed(t, 1)
    local docs = support.edited(t.coll, { 1, 1 })
    assert.same({ 1, 1 }, column(docs, "n"))
    assert.same({ false, "conflict" }, (support.kinds(t.coll:save_many(docs))))
  end)

  it("takes ids of mixed types, and numbers by value", function()
    local t = db.open()
    local ids = {
      "1",
      1,
      occ.int64(2),
      occ.double(3),
      3.5,
      occ.decimal("4"),
      occ.int64("9007199254740992"),
      occ.int64("9007199254740993"),
      occ.object_id(),
      occ.uuid(),
      occ.date_ms(5),
      occ.null,
      false,
      { realm = 1, slot = occ.double(2) },
    }
    local places = support.seed(t, #ids, function(i)
      return { _id = ids[i], n = i }
    end)
    assert.same(places, column(assert(t.coll:get_many(ids)), "n"))
    local others = { occ.double(1), 2, 3, 4, occ.decimal("1.0"), { realm = 1, slot = 2 }, 7 }
    assert.same({ 2, 3, 4, 6, 2, 14, false }, column(assert(t.coll:get_many(others)), "n"))
  end)

  it("takes where keys of several shapes beside ids", function()
    local t = db.open()
    t:put({ _id = 1, name = "ada", at = { x = 1, y = 2 } }, { _id = 2, emails = { "a@", "b@" } })
    local docs = assert(t.coll:get_many {
      occ.where("name", "ada"),
      occ.where("name", "eve"),
      occ.where("at.x", 1, "at.y", 2),
      occ.where("at.x", 2, "at.y", 1),
      occ.where("emails", "b@"),
      occ.where("emails", "c@"),
      2,
    })
    assert.same({ 1, false, 1, false, 2, false, 2 }, column(docs, "_id"))
  end)

  it("finds what get finds under a collation", function()
    local t = db.open()
    t:command("create", t.name, "collation", { locale = "en", strength = 2 })
    t:put({ _id = "ada" }, { _id = "Bob" })
    local function ids(keys)
      return column(assert(t.coll:get_many(keys)), "_id")
    end
    assert.same({ "ada", "ada" }, ids { "ada", "ADA" })
    assert.same({ "ada", false, "Bob" }, ids { "Ada", "eve", "bob" })
  end)

  it("never lets a key act as an operator or a pattern", function()
    local t = db.open()
    t:put({ _id = 1, name = "ada" }, { _id = 2, name = "bob" })
    local pattern = occ.where("name", occ.regex("a"))
    local operator = occ.where("name", { ["$ne"] = "" })
    local docs = assert(t.coll:get_many { { ["$gt"] = 0 }, 9, pattern, operator })
    assert.same({ false, false, false, false }, docs)
  end)

  it("refuses a where key that finds several documents, and a bad key", function()
    local t = db.open()
    support.seed(t, 5)
    local keys = { occ.where("n", 7), occ.where("n", 0) }
    assert.matches("unique index", db.fails("invalid", t.coll:get_many(keys)).message)
    assert.equal(keys[2], db.fails("invalid", t.coll:modify_many(keys, error)).key)
    db.fails("invalid", t.coll:get_many { 1, "\255" })
  end)

  it("splits by the number of keys and by their bytes", function()
    local t = db.open { proxy = true }
    local ids = support.seed(t, 5002)
    assert.same(ids, column(assert(t.coll:get_many(ids)), "_id"))
    assert.same({ "find", "find" }, t.proxy:take_names())

    local long = {}
    for i = 1, 18 do
      long[i] = i .. ("x"):rep(1024 * 1024)
    end
    assert.equal(18, #assert(t.coll:get_many(long)))
    assert.equal(5, #t.proxy:take_names())
  end)
end)
