local db = require "spec.support.db"
local occ = require "mongo_occ"
local support = require "spec.updates.support"

local ADD = support.ADD
local ANY_CASE = { locale = "en", strength = 2 }

describe("without a version,", function()
  local t

  before_each(function()
    t = db.open()
    assert(t.coll:insert_many {
      { _id = 1, n = 0, name = "ada" },
      { _id = 2, n = 0, name = "bob" },
      { _id = 3, n = 5, name = "cy" },
    })
  end)

  it("update returns the document from after the write, or before", function()
    assert.same({ _id = 3, n = 6, name = "cy", version = 2 }, t.coll:update(3, ADD))
    local before = assert(t.coll:update(occ.where("name", "cy"), ADD, { returning = "before" }))
    assert.same({ 6, 7 }, { before.n, db.fails("conflict", t.coll:save(before)).current.n })
    assert.equal(4, db.fails("not_found", t.coll:update(4, ADD)).key)
    before = t.coll:update(4, ADD, { returning = "before", create = { n = 7 } })
    assert.same({ { _id = 4, n = 7 }, 8 }, { before, t:stored(4).n })
  end)

  it("create takes its content as data, and stores nothing if the update fails", function()
    local create = { note = { ["$gt"] = 1 }, pattern = occ.regex("^a"), list = { 1 }, n = 0 }
    local doc = assert(t.coll:update(4, ADD, { create = create }))
    assert.same({ create.note, create.pattern, { 1 } }, { doc.note, doc.pattern, doc.list })
    db.fails("invalid", t.coll:update(5, ADD, { create = { ["a.b"] = 1 } }))
    db.fails("server", t.coll:update(5, ADD, { create = { n = "text" } }))
    assert.is_nil(t:stored(5))
  end)

  it("create with a where key needs a unique index", function()
    local key, opts = occ.where("name", "dee"), { create = {} }
    db.fails("invalid", t.coll:update(key, ADD, opts))
    assert(t.coll:create_index({ name = 1 }, { unique = true }))
    assert.equal(t.coll:update(key, ADD, opts)._id, t.coll:update(key, ADD, opts)._id)
    assert.equal(2, t.coll:get(key).n)
  end)

  it("update_first takes the matches in order", function()
    for id = 2, 1, -1 do
      assert.equal(id, t.coll:update_first({ n = 0 }, ADD, { sort = { name = -1 } })._id)
    end
    db.fails("not_found", t.coll:update_first({ n = 0 }, ADD, { sort = { name = -1 } }))
    db.fails("not_found", t.coll:update_first({ n = 0 }, ADD))
    local filter = { ["$expr"] = { ["$gt"] = { "$n", 3 } }, ["$and"] = { { name = "cy" } } }
    assert.equal(3, t.coll:update_first(filter, ADD)._id)
  end)

  it("update_many and delete_many count their matches", function()
    assert.equal(2, t.coll:update_many({ n = 0 }, ADD))
    assert.equal(0, t.coll:update_many({ n = 0 }, ADD))
    assert.equal(2, t.coll:delete_many(occ.where("n", 1)))
    assert.equal(0, t.coll:delete_many { n = 1 })
    assert.equal(1, t.coll:delete_many(occ.ALL))
  end)

  it("delete takes one document", function()
    assert.is_true(t.coll:delete(1))
    db.fails("not_found", t.coll:delete(1))
    assert.is_true(t.coll:delete(occ.where("name", "cy")))
    assert.equal("bob", t:all()[1].name)
  end)

  it("an empty filter raises", function()
    for _, name in ipairs { "update_first", "update_many", "delete_many" } do
      local update = name ~= "delete_many" and ADD or nil
      for _, filter in ipairs { { {} }, {} } do
        assert.error_matches(function()
          t.coll[name](t.coll, filter[1], update)
        end, "occ.ALL")
      end
    end
    assert.equal(3, #t:all { version = 1 })
  end)

  it("a key is a value, never an operator", function()
    for _, key in ipairs { { ["$gt"] = 0 }, occ.where("name", { ["$ne"] = "" }) } do
      db.fails("not_found", t.coll:update(key, ADD))
      db.fails("not_found", t.coll:delete(key))
    end
    assert.equal(0, t.coll:delete_many(occ.where("name", occ.regex("."))))
    assert.equal(3, #t:all { version = 1 })
  end)

  it("a collation holds for filters and where keys, but not for an _id", function()
    assert.equal(1, t.coll:update_many({ name = "ADA" }, ADD, { collation = ANY_CASE }))
    local coll = t:rival { collation = ANY_CASE, version = { field = "at", type = "date" } }
    assert.equal(2, coll:update(occ.where("name", "ADA"), ADD).n)
    t:put({ _id = "a", name = "x", n = 0 }, { _id = "A", name = "X", n = 0 })
    assert.equal(2, coll:update_many({ name = "x" }, ADD))
    assert.same({ "A", 2 }, { coll:update("A", ADD)._id, t:stored("A").n })
    assert.is_true(coll:delete(occ.where("name", "BOB")))
  end)

  it("a duplicate key names its index", function()
    t:update(1, { ["$set"] = { realm = { id = 1 } } })
    local keys = occ.ordered("name", 1, "realm.id", -1)
    assert(t.coll:create_index(keys, { unique = true, name = "by name", collation = ANY_CASE }))
    local function check(...)
      local failure = db.fails("duplicate_key", ...)
      assert.same({ "by name", { "name", "realm.id" } }, { failure.index, failure.fields })
    end
    local function rename(_, doc)
      doc.name = "bob"
    end
    check(t.coll:insert { name = "BOB" })
    check(t.coll:update(3, { ["$set"] = { name = "bob" } }))
    check(t.coll:update(4, ADD, { create = { name = "bob" } }))
    check(t.client:transact({ { t.coll, 1 }, { t.coll, 3 } }, rename))
  end)

  it("insert_many keeps the documents that it can", function()
    local given = { { _id = 4 }, { _id = 1 }, { _id = 5, f = print }, { n = 9 } }
    local failure = db.fails("partial", t.coll:insert_many(given))
    local items = failure.items
    assert.same(
      { "exists", 1, "invalid", 5 },
      { items[2].kind, items[2].key, items[3].kind, items[3].key }
    )
    assert.same({ { _id = 4, version = 1 }, false, false, t:all({ n = 9 })[1] }, failure.docs)
    assert(t.coll:save(failure.docs[4]))
    assert.same({}, t.coll:insert_many {})
  end)

  it("insert_many stores each of thousands once, around those that fail", function()
    local given = {}
    for i = 1, 5200 do
      given[i] = { _id = i, f = i == 2500 and print or nil }
    end
    local failure = db.fails("partial", t.coll:insert_many(given, { timeout = 60 }))
    assert.matches("4 of 5200", failure.message)
    assert.same({ 5199, 5200 }, { #t:all(), failure.docs[5200]._id })
  end)

  it("validate sees each whole table", function()
    local coll = t:rival {
      validate = function(doc)
        return doc.n >= 0, "negative"
      end,
    }
    db.fails("invalid", coll:insert { n = -1 })
    db.fails("invalid", coll:replace_if(1, 1, { n = -1 }))
    assert.is_false(db.fails("partial", coll:insert_many { { n = -1 }, { n = 1 } }).items[2])
    assert.equal(2, coll:replace_if(1, 1, { n = 1 }))
    assert.same({}, t:all { n = -1 })
  end)
end)

for _, type in ipairs(support.TYPES) do
  describe("with a " .. type .. " version,", function()
    it("array_filters and the positional $ choose elements in every call", function()
      local t = db.open { collection = { version = { type = type } } }
      t:put { _id = 1, version = occ.null, comments = { { id = 1, n = 0 }, { id = 2, n = 0 } } }
      local update = { ["$inc"] = { ["comments.$[e].n"] = 1 } }
      local opts = { array_filters = { { ["e.id"] = 2 } } }
      assert(t.coll:update_first({ ["comments.id"] = 1 }, { ["$inc"] = { ["comments.$.n"] = 1 } }))
      assert(t.coll:update_first(occ.ALL, update, opts))
      assert(t.coll:update_many(occ.ALL, update, opts))
      local version =
        assert(t.coll:update_if(1, t.coll:update(1, update, opts).version, update, opts))
      assert(t.coll:find_and_modify_if(1, version, update, opts))
      assert.same({ { id = 1, n = 1 }, { id = 2, n = 5 } }, t:stored(1).comments)
      db.fails("invalid", t.coll:update(1, support.FORMS["a pipeline"], opts))
    end)

    it("an update writes maps with integer keys as maps", function()
      local t = db.open { collection = { version = { type = type }, int_keys = { "bag" } } }
      assert(t.coll:insert { _id = 1 })
      assert(t.coll:update(1, { { ["$set"] = { bag = { 5, 6 } } } }))
      assert.same({ ["1"] = 5, ["2"] = 6 }, t:stored(1).bag)
      assert.same({ 5, 6, [9] = 1 }, t.coll:update(1, { ["$inc"] = { ["bag.9"] = 1 } }).bag)
    end)

    it("replace_if keeps the stored types of what plain JSON made strings", function()
      local t = db.open { collection = { version = { type = type } } }
      local doc = t.coll:insert { title = "a", at = occ.date_ms(5000), owner = occ.object_id() }
      local body = occ.from_json(occ.to_json(doc, { plain = true }), { plain = true })
      body.title = "b"
      local version = assert(t.coll:replace_if(doc._id, doc.version, body))
      db.fails("conflict", t.coll:replace_if(doc._id, doc.version, body))
      doc.title, doc.version = "b", version
      assert.same(doc, t:stored(doc._id))
    end)
  end)
end
