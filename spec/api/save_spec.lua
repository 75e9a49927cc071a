local db = require "spec.support.db"
local occ = require "mongo_occ"

describe("save", function()
  local t, doc
  before_each(function()
    t = db.open()
    t:put { _id = 1, gold = 5, name = "x", version = 1 }
    doc = assert(t.coll:get(1))
  end)

  local function rival_writes()
    assert(t:rival():update_if(1, 1, { ["$set"] = { rival = true } }))
  end

  it("moves the table's version with each change", function()
    for gold = 6, 8 do
      doc.gold = gold
      assert.equal(doc, t.coll:save(doc))
    end
    assert.equal(4, doc.version)
    assert.same(doc, t:stored(1))
  end)

  it("writes nothing where nothing changed", function()
    assert(t.coll:save(doc))
    assert.equal(1, t:stored(1).version)
  end)

  it("keeps conflicting, with the table as it was", function()
    rival_writes()
    doc.gold = 6
    for _ = 1, 2 do
      assert.is_true(db.fails("conflict", t.coll:save(doc)).current.rival)
      assert.same({ _id = 1, gold = 6, name = "x", version = 1 }, doc)
    end
    assert.equal(5, t:stored(1).gold)
  end)

  it("reports a conflict for a stale table with no change", function()
    rival_writes()
    db.fails("conflict", t.coll:save(doc))
  end)

  it("can save the current document of a conflict", function()
    rival_writes()
    local current = db.fails("conflict", t.coll:save(doc)).current
    current.gold = 6
    assert.equal(3, t.coll:save(current).version)
  end)

  it("does not bring a deleted document back", function()
    t:remove(1)
    db.fails("not_found", t.coll:save(doc))
    doc.gold = 6
    db.fails("not_found", t.coll:save(doc))
    assert.is_nil(t:stored(1))
  end)

  it("stays with the document that a where key found", function()
    local found = assert(t.coll:get(occ.where("name", "x")))
    t:update(1, { ["$set"] = { name = "y", version = 2 } })
    t:put { _id = 2, name = "x", version = 1 }
    found.gold = 0
    assert.equal(1, db.fails("conflict", t.coll:save(found)).current._id)
    assert.is_nil(t:stored(2).gold)
  end)

  it("refuses a change to _id, the version or the receipts", function()
    local edits = { { "_id", 2 }, { "_id" }, { "version", 2 }, { "version" }, { "_occ", 1 } }
    for _, edit in ipairs(edits) do
      doc = assert(t.coll:get(1))
      doc[edit[1]] = edit[2]
      assert.matches(edit[1], db.fails("invalid", t.coll:save(doc)).message)
    end
    assert.equal(1, t:stored(1).version)
  end)

  it("keeps pending edits after a refusal", function()
    doc.gold, doc.bad = 6, print
    assert.matches("bad", db.fails("invalid", t.coll:save(doc)).message)
    doc.bad = nil
    assert(t.coll:save(doc))
    assert.equal(6, t:stored(1).gold)
  end)

  it("takes only documents that the library returned from this collection", function()
    assert.error_matches(function()
      t.coll:save { _id = 1, version = 1 }
    end, "not a document that the library returned")
    assert.error_matches(function()
      t.client:collection("others"):save(doc)
    end, "is from " .. t.name)
    assert.error_matches(function()
      t.client:collection(t.name, { int_keys = { "bag" } }):save(doc)
    end, "read with another")
    doc.gold = 6
    assert(t.client:collection(t.name):save(doc))
  end)

  it("reads a list of documents through its __pairs", function()
    doc.gold = 6
    assert(t.coll:save_many(setmetatable({}, {
      __pairs = function()
        return next, { doc }
      end,
    })))
    assert.equal(6, t:stored(1).gold)
  end)

  it("lets a held table be collected", function()
    doc.gold = 6
    local alive = setmetatable({ (t.coll:save(doc)) }, { __mode = "v" })
    assert.equal(2, alive[1].version)
    doc = nil
    collectgarbage()
    collectgarbage()
    assert.is_nil(alive[1])
  end)
end)
