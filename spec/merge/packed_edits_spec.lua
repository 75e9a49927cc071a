-- Unsaved edits that travel in a packed table land once, whichever copy is saved.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local player = require "spec.merge.player"

local function copy_of(doc)
  return assert(occ.unpack(assert(occ.pack(doc))))
end

describe("a table that is packed with unsaved edits", function()
  local t, original, pay

  before_each(function()
    t, original, pay = player.open { merge = { gold = "sum" } }
    original.gold = 150
  end)

  it("lands them once, whichever copy is saved first", function()
    for first = 1, 3 do
      local start = assert(t.coll:refresh(original, { discard = true })).gold
      original.gold = start + 50
      local docs = { original, copy_of(original), copy_of(copy_of(original)) }
      assert(t.coll:save(table.remove(docs, first)))
      for _, doc in ipairs(docs) do
        player.says(db.fails("conflict", t.coll:save(doc)), "before you pack")
        db.fails("conflict", t.coll:save(doc, { otherwise = "mine" }))
        db.fails("conflict", t.coll:refresh(doc, { otherwise = "mine" }))
        assert.equal("conflict", db.fails("partial", t.coll:save_many { doc }).items[1].kind)
      end
      assert.equal(start + 50, t:stored(1).gold)
    end
  end)

  it("still lands them once after a refresh that found nothing new", function()
    local copy = copy_of(original)
    assert(t.coll:refresh(original))
    assert(t.coll:save(copy))
    db.fails("conflict", t.coll:save(original))
    assert.equal(150, t:stored(1).gold)
  end)

  it("merges again once they are saved or dropped", function()
    local copy = copy_of(original)
    assert(t.coll:save(original))
    assert(t.coll:refresh(copy, { discard = true }))
    pay(1000)
    original.gold, copy.gold = original.gold + 1, copy.gold + 10
    assert(t.coll:save(original))
    assert.equal(1161, assert(t.coll:save(copy)).gold)
  end)

  it("goes on merging if it was saved first, or the pack failed", function()
    db.fails("invalid", occ.pack { original, print })
    pay(1000)
    assert(t.coll:save(original))
    local copy = copy_of(original)
    original.gold, copy.gold = original.gold + 1, copy.gold + 10
    assert(t.coll:save(original))
    assert.equal(1161, assert(t.coll:save(copy)).gold)
  end)

  it("leaves them to its lease, if it has one", function()
    local lease = assert(t.coll:acquire(1))
    lease.doc.gold = 150
    for _, copy in ipairs { copy_of(lease.doc), copy_of(copy_of(lease.doc)) } do
      player.says(db.fails("leased", t.coll:save(copy)), "lease")
    end
    assert(t:rival():update(1, { ["$inc"] = { gold = 1000 } }))
    assert(lease:release())
    assert.equal(1150, t:stored(1).gold)
  end)
end)
