-- Refreshes and merging saves, against a server.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local player = require "spec.merge.player"

local SUM = { gold = "sum" }

local open, says = player.open, player.says

describe("refresh", function()
  it("keeps edits and sub-tables, and lists what others changed", function()
    local t, doc, pay = open()
    local bag = doc.bag
    bag.gem = 2
    pay(5)
    says(db.fails("conflict", t.coll:save(doc)), "refresh(doc)")
    assert.same({ doc, { "gold" } }, { t.coll:refresh(doc) })
    assert.equal(bag, doc.bag)
    assert.same({ "bag.gem" }, t.coll:changes(doc))
    assert(t.coll:save(doc))
    assert.same({ _id = 1, version = 3, gold = 105, bag = { gem = 2 } }, t:stored(1))
    assert.same({}, t.coll:changes(doc))
  end)

  it("lists no change as an array, so that it is stored and sent as one", function()
    local t, doc = open()
    local lists = { t.coll:changes(doc), (select(2, t.coll:refresh(doc))) }
    assert.equal("[[],[]]", occ.to_json(lists, { plain = true }))
  end)

  it("leaves the table alone on a conflict, which otherwise or discard ends", function()
    local t, doc, pay = open()
    doc.gold = 70
    pay(-30)
    local failure = db.fails("conflict", t.coll:refresh(doc))
    assert.same({ { "gold" }, 2, 1 }, { failure.paths, failure.current.version, doc.version })
    says(failure, "otherwise")
    pay(1)
    assert.equal(70, t.coll:refresh(doc, { otherwise = "mine" }).gold)
    assert.equal(71, t.coll:refresh(doc, { discard = true }).gold)
  end)

  it("does not bring a deleted document back, or merge with its successor", function()
    -- Only this guard takes other values at the table's own version for another document.
    local t, doc = open { merge = SUM, otherwise = "mine", guard = "version" }
    doc.gold = 101
    assert(t.coll:save(doc))
    doc.gold = 500
    t:remove(1)
    db.fails("not_found", t.coll:refresh(doc))
    db.fails("not_found", t.coll:save(doc))
    t:put { _id = 1, version = 1, gold = 0 }
    says(db.fails("conflict", t.coll:save(doc)), "made again")
    t:update(1, { ["$set"] = { version = 2 } })
    says(db.fails("conflict", t.coll:refresh(doc)), "discard = true")
    assert.same(t:stored(1), (t.coll:refresh(doc, { discard = true })))
  end)
end)

describe("a merging save", function()
  for _, type in ipairs { "counter", "timestamp", "date", "uuid" } do
    for _, guard in ipairs { "version", "document" } do
      it(("adds both differences with a %s and the %s guard"):format(type, guard), function()
        local t, doc, pay = open { merge = SUM, version = { type = type }, guard = guard }
        for round = 1, 2 do
          doc.gold = doc.gold + 1
          pay(10)
          assert.equal(100 + 11 * round, assert(t.coll:save(doc)).gold)
          assert.same(t:stored(1), doc)
        end
      end)
    end
  end

  it("takes the call's options over the collection's", function()
    local t, doc, pay = open { merge = true, attempts = 2 }
    doc.gold = 90
    pay(5)
    assert.is_nil(db.fails("conflict", t.coll:save(doc, { merge = false })).paths)
    assert.same({ "gold" }, db.fails("conflict", t.coll:save(doc)).paths)
    assert.equal(95, t.coll:save(doc, { merge = SUM }).gold)
    assert.error_matches(function()
      t.coll:save(doc, { otherwise = "ours" })
    end, "otherwise")
  end)

  it("gives each table of a batch its own result, and refreshes unedited ones", function()
    local t, docs = db.open(), {}
    for id = 1, 5 do
      docs[id] = assert(t.coll:insert { _id = id, gold = 1, name = "a", rank = 1 })
      t:update(id, { ["$set"] = { version = 2, gold = 11, name = "b", rank = 2 } })
    end
    docs[1].gold, docs[2].name, docs[3].rank = 2, "c", 3
    local rules = { gold = "sum", rank = error }
    local items = db.fails("partial", t.coll:save_many(docs, { merge = rules })).items
    assert.same({ false, "conflict", "aborted" }, { items[1], items[2].kind, items[3].kind })
    assert.same({ 12, 11, 2 }, { t:stored(1).gold, docs[4].gold, t:stored(5).version })
  end)

  it("is exhausted by a writer who always comes first, and keeps its edit", function()
    local t, doc, pay = open()
    local function overtaken(base, mine, theirs)
      pay(10)
      return mine + theirs - base
    end
    doc.gold = 101
    pay(10)
    db.fails("exhausted", t.coll:save(doc, { merge = { gold = overtaken }, attempts = 3 }))
    assert.equal(131, t.coll:save(doc, { merge = SUM }).gold)
  end)
end)
