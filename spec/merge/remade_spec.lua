-- Rules are about one document's history, so none applies to a document that was made again.
local db = require "spec.support.db"

describe("a table whose document was made again", function()
  local t, doc

  local function remake()
    local rival = t:rival()
    assert(rival:delete(1))
    assert(rival:insert { _id = 1, gold = 0 })
  end

  before_each(function()
    t = db.open { proxy = true, random_start = true, collection = { merge = { gold = "sum" } } }
    doc = assert(t.coll:insert { _id = 1, gold = 100 })
    doc.gold = 30
  end)

  for otherwise, gold in pairs { theirs = 0, mine = 30 } do
    it("adds no sum to it with otherwise = " .. otherwise, function()
      remake()
      assert(t.coll:refresh(doc, { otherwise = otherwise }))
      assert(t.coll:save(doc))
      assert.equal(gold, t:stored(1).gold)
    end)
  end

  it("adds no sum to it when a save in doubt is assumed lost", function()
    t.proxy:inject("cut_reply", { commands = { "update", "bulkWrite" }, fraction = 1 })
    db.fails("unknown", t.coll:save(doc, { timeout = 0.3 }))
    t:remove(1)
    t:put { _id = 1, gold = 0, version = 5 }
    local failure = db.fails("conflict", t.coll:refresh(doc, { assume = "lost", timeout = 1 }))
    assert.matches("made again", failure.message)
    assert(t.coll:refresh(doc, { assume = "lost", otherwise = "theirs", timeout = 1 }))
    assert.equal(0, doc.gold)
  end)
end)
