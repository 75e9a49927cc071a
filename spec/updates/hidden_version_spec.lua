local db = require "spec.support.db"
local occ = require "mongo_occ"
local support = require "spec.updates.support"

local function is_missing(expression)
  return { ["$expr"] = { ["$eq"] = { { ["$type"] = expression }, "missing" } } }
end

-- Each matches a document of `_id` and `n` only until it has a version.
local FILTERS = {
  ["$$ROOT.version"] = is_missing("$$ROOT.version"),
  ["$$CURRENT.version"] = is_missing("$$CURRENT.version"),
  ["$getField"] = is_missing { ["$getField"] = "version" },
  ["a variable"] = is_missing { ["$let"] = { vars = { d = "$$ROOT" }, ["in"] = "$$d.version" } },
  ["the number of fields"] = {
    ["$expr"] = { ["$eq"] = { { ["$size"] = { ["$objectToArray"] = "$$ROOT" } }, 2 } },
  },
  ["$jsonSchema"] = { ["$jsonSchema"] = { maxProperties = 2 } },
  ["$where"] = { ["$where"] = "this.version === undefined" },
}

describe("update_many on unversioned documents", function()
  for way, filter in pairs(FILTERS) do
    it("updates those that a filter finds through " .. way, function()
      local t = db.open { collection = { version = { start = "clock" } } }
      t:put({ _id = 1, n = 0 }, { _id = 2, n = 0 }, { _id = 3, n = 0, version = 7 })
      assert.equal(2, assert(t.coll:update_many(filter, support.ADD)))
      assert.equal(2, #t:all { n = 1, version = { ["$gt"] = 7 } })
      assert.same({ _id = 3, n = 0, version = 7 }, t:stored(3))
    end)
  end

  it("gives a version only to those that it updates, when the filter picks at random", function()
    local half = { ["$expr"] = { ["$lt"] = { { ["$rand"] = {} }, 0.5 } } }
    for _, filter in ipairs { { ["$sampleRate"] = 0.5 }, half } do
      local t, docs = db.open { collection = { version = { start = "clock" } } }, {}
      for id = 1, 100 do
        docs[id] = { _id = id, n = 0 }
      end
      t:command("insert", t.name, "documents", docs)
      local count = assert(t.coll:update_many(filter, support.ADD))
      assert.is_true(count > 0)
      assert.equal(count, #t:all { n = 1 })
      assert.same({}, t:all { n = 0, version = { ["$ne"] = occ.null } })
    end
  end)
end)
