-- A collection with declared types, and assertions on what it stores.
local assert = require "luassert"
local db = require "spec.support.db"
local occ = require "mongo_occ"

local support = {}

support.ID, support.OTHER_ID = "65b9a1f0c2d3e4f5a6b7c8d9", "65b9a1f0c2d3e4f5a6b7c8da"
support.DAY, support.NEXT_DAY = "2024-01-31", "2024-02-01"

support.TYPES = {
  _id = "object_id",
  at = "date",
  total = "decimal",
  seats = "integer",
  tiers = "array",
  ["tiers.*.price"] = "decimal",
  guests = "array",
  ["guests.*"] = "object_id",
  ["venue.id"] = "uuid",
}

function support.open(collection, options)
  options, collection = options or {}, collection or {}
  collection.types = collection.types or support.TYPES
  options.collection = collection
  return db.open(options)
end

function support.json(text)
  return (assert(occ.from_json(text, { plain = true })))
end

local function canonical(value)
  return (assert(occ.to_json({ value = value }, { canonical = true })))
end

-- Unlike assert.same, it tells {} from [], and an int32 from an int64.
function support.same(expected, actual)
  assert.equal(canonical(expected), canonical(actual))
end

-- The results must be `invalid`, with each of the texts in the message.
function support.refuses(texts, ...)
  local message = db.fails("invalid", ...).message
  for _, text in ipairs(type(texts) == "table" and texts or { texts }) do
    assert.matches(text, message, 1, true)
  end
  assert.not_matches("junk", message)
end

return support
