local assert = require "luassert"
local db = require "spec.support.db"

local player = {}

-- A fixture, a held table with 100 gold, and a function that pays it as another writer.
function player.open(options, fixture)
  fixture = fixture or {}
  fixture.collection = options
  local t = db.open(fixture)
  local doc = assert(t.coll:insert { _id = 1, gold = 100, bag = { gem = 1 } })
  local rival = t:rival { version = options and options.version, guard = options and options.guard }
  return t,
    doc,
    function(amount, field)
      assert(rival:modify(1, function(stored)
        stored[field or "gold"] = (stored[field or "gold"] or 0) + amount
      end))
    end
end

function player.says(failure, words)
  assert.truthy(failure.message:find(words, 1, true), failure.message)
end

return player
