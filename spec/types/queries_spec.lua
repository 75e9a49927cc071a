-- Declared types in updates, filters and pipelines. property_spec.lua covers the plain operators.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local support = require "spec.types.support"

local ID, OTHER_ID, DAY, NEXT_DAY = support.ID, support.OTHER_ID, support.DAY, support.NEXT_DAY
local id, decimal = occ.object_id(ID), occ.decimal
local json, refuses, same = support.json, support.refuses, support.same

describe("with types,", function()
  local t

  before_each(function()
    t = support.open()
    assert(t.coll:insert {
      _id = ID,
      at = DAY,
      total = "0.10",
      seats = 3,
      tiers = { { name = "a", price = "5" }, { name = "b", price = "10" } },
      guests = { OTHER_ID },
    })
  end)

  it("$inc of a decimal is exact, and positional paths are converted", function()
    local doc = assert(t.coll:update_first({ ["tiers.price"] = "10" }, {
      ["$inc"] = { total = 0.2 },
      ["$set"] = { ["tiers.$.price"] = 12.5 },
    }))
    same({ decimal("0.30"), decimal("12.5") }, { doc.total, doc.tiers[2].price })
    assert(t.coll:update_many({ at = DAY }, { ["$mul"] = { ["tiers.$[].price"] = "2" } }))
    same(decimal("10"), t:stored(id).tiers[1].price)
  end)

  it("an operator that would store another type is invalid", function()
    for update, words in pairs {
      [{ ["$set"] = { n = 1, at = "junk" } }] = '"$set.at" is declared a date',
      [{ ["$set"] = { venue = { id = "junk" } } }] = '"$set.venue.id"',
      [{ ["$set"] = { ["at.x"] = 1 } }] = "no such field",
      [{ ["$set"] = { ["tiers.price"] = 1 } }] = "by its index",
      [{ ["$push"] = { guests = { ["$each"] = { ID, "junk" } } } }] = '"$push.guests.$each[2]"',
      [{ ["$push"] = { at = DAY } }] = "does not store",
      [{ ["$inc"] = { seats = 0.5 } }] = "whole number",
      [{ ["$inc"] = { at = 1 } }] = "does not store",
      [{ ["$currentDate"] = { total = true } }] = "does not store",
      [{ ["$currentDate"] = { at = { ["$type"] = "timestamp" } } }] = "does not store",
      [{ ["$rename"] = { old = "at" } }] = "modify",
      [{ ["$rename"] = { old = "venue" } }] = "modify",
      [{ ["$pull"] = { guests = "junk" } }] = '"$pull.guests"',
    } do
      refuses(words, t.coll:update(ID, update))
    end
    local filters = { array_filters = { { ["t.price"] = "junk" } } }
    refuses("t.price", t.coll:update(ID, { ["$set"] = { ["tiers.$[t].name"] = "" } }, filters))
    assert.equal(1, t:stored(id).version)
    assert(t.coll:update(ID, { ["$currentDate"] = { at = true }, ["$rename"] = { total = "old" } }))
  end)

  it("an update pipeline converts constants, and takes what shows its type", function()
    local is_due = { ["$lt"] = { "$at", NEXT_DAY } }
    local doc = assert(t.coll:update(ID, {
      { ["$set"] = { is_due = is_due, at = "$$NOW", guests = { ID }, ["tiers.price"] = "1" } },
      { ["$set"] = { total = { ["$toDecimal"] = { ["$add"] = { "$total", 1 } } } } },
      { ["$replaceWith"] = { ["$mergeObjects"] = { "$$ROOT", json '{"seats":"4"}' } } },
      { ["$project"] = { at = 1, total = 1, seats = 1, tiers = 1, guests = 1, is_due = 1 } },
    }))
    same(
      { true, "date", { id }, decimal("1") },
      { doc.is_due, doc.at.type, doc.guests, doc.tiers[2].price }
    )
    same({ decimal("1.10"), 4 }, { doc.total, doc.seats })
  end)

  it("an update pipeline that may compute another type is invalid, and names the way on", function()
    for stage, words in pairs {
      [{ ["$set"] = { at = "$text" } }] = "put it inside $toDate",
      [{ ["$addFields"] = { total = { ["$add"] = { 1, 2 } } } }] = "put it inside $toDecimal",
      [{ ["$set"] = { tiers = { ["$slice"] = { "$old", 1 } } } }] = "use modify",
      [{ ["$set"] = { venue = "$$ROOT" } }] = "use modify",
      [{ ["$project"] = { venue = { id = "$text" } } }] = "use modify",
      [{ ["$replaceRoot"] = { newRoot = "$old" } }] = "use modify",
      [{ ["$set"] = { at = "junk" } }] = "ISO 8601",
      [{ ["$set"] = { seats = { ["$literal"] = "junk" } } }] = "whole number",
    } do
      refuses(words, t.coll:update(ID, { stage }))
    end
    assert.equal(1, t:stored(id).version)
  end)

  it("every call that takes a filter converts it, or is invalid", function()
    local since = { at = { ["$gte"] = DAY } }
    assert.equal(1, #assert(t.coll:find(since)))
    assert.equal(id, t.coll:scan(since)()._id)
    assert.same({ 3 }, t.coll:distinct("seats", since))
    local bad = { ["$or"] = { { n = 1 }, { at = { ["$in"] = { DAY, "junk" } } } } }
    refuses('"$or[2].at.$in[2]"', t.coll:find(bad))
    refuses("declared a date", t.coll:count(json '{"at":{"$ne":"junk"}}'))
    refuses("declared a date", t.coll:delete_many { at = { ["$ne"] = "junk" } })
    assert.equal(1, t.coll:delete_many(since))
  end)

  it("the filters of a projection and of a partial index are converted", function()
    local fields = { tiers = { ["$elemMatch"] = { price = "10" } } }
    assert.equal("b", assert(t.coll:get(ID, { fields = fields })).tiers[1].name)
    local recent = { at = { ["$gte"] = DAY } }
    assert(t.coll:create_index({ seats = 1 }, { unique = true, partialFilterExpression = recent }))
    db.fails("duplicate_key", t.coll:insert { at = NEXT_DAY, seats = 3 })
  end)

  it("a filter may test what is no value of the type", function()
    t:put { _id = "old", at = "2020", seats = 2 }
    for filter, count in pairs {
      [{ seats = { ["$gt"] = 2.5 } }] = 1,
      [{ seats = { ["$gt"] = "2.5", ["$lt"] = math.huge } }] = 1,
      [{ at = { ["$type"] = "string" } }] = 1,
      [{ at = occ.regex("^20") }] = 1,
      [{ guests = { ["$size"] = 1 } }] = 1,
      [{ total = occ.null }] = 1,
      [{ tiers = { name = "a", price = "5" } }] = 1,
      [{ ["$expr"] = { ["$eq"] = { DAY, "$at" } } }] = 1,
      [{ ["$expr"] = { ["$in"] = { "$_id", { ID, OTHER_ID } } } }] = 1,
    } do
      assert.equal(count, assert(t.coll:count(filter)), occ.to_json(filter))
    end
  end)

  it("an aggregate converts a $match for as long as the field is the stored one", function()
    local function count(...)
      return #assert(t.coll:aggregate { ... })
    end
    local match = { ["$match"] = { at = DAY } }
    local as_text = { ["$dateToString"] = { date = "$at", format = "%Y-%m-%d" } }
    assert.equal(1, count(match))
    assert.equal(1, count({ ["$sort"] = { at = 1 } }, { ["$set"] = { n = 1 } }, match))
    assert.equal(1, count({ ["$unwind"] = "$tiers" }, { ["$match"] = { ["tiers.price"] = "5" } }))
    assert.equal(1, count({ ["$set"] = { at = as_text } }, match))
    assert.equal(1, count({ ["$group"] = { _id = "all" } }, { ["$match"] = { _id = "all" } }))
    assert.equal(1, #t.coll:aggregate({ { ["$facet"] = { found = { match } } } })[1].found)
  end)

  it("a field keeps its type through the stages that pass it on", function()
    local uuid = ("a"):rep(32)
    assert(t.coll:update(ID, { ["$set"] = { place = { 1, 1 }, ["venue.id"] = uuid } }))
    assert(t.coll:create_index { place = "2d" })
    local match = { ["$match"] = { at = DAY, ["venue.id"] = uuid } }
    local graph =
      { from = t.name, startWith = 1, connectFromField = "a", connectToField = "b", as = "c" }
    for _, stage in ipairs {
      { ["$geoNear"] = { near = { 1, 1 }, distanceField = "far", query = { at = DAY } } },
      { ["$setWindowFields"] = { output = { count = { ["$count"] = {} } } } },
      { ["$redact"] = { ["$cond"] = { { ["$lte"] = { DAY, "$at" } }, "$$KEEP", "$$PRUNE" } } },
      { ["$fill"] = { output = { note = { value = "" } } } },
      { ["$graphLookup"] = graph },
      { ["$set"] = { ["venue.name"] = "hall" } },
      { ["$set"] = { venue = { name = "hall" } } },
      { ["$project"] = { at = 1, venue = { id = 1 } } },
    } do
      assert.equal(1, #assert(t.coll:aggregate { stage, match }), occ.to_json(stage))
    end
    for path, stage in pairs {
      at = { ["$setWindowFields"] = { output = { at = { ["$max"] = "text" } } } },
      ["venue.id"] = { ["$set"] = { venue = { id = "text" } } },
      ["tiers.price"] = { ["$set"] = { ["tiers.price"] = "text" } },
    } do
      assert.equal(1, #assert(t.coll:aggregate { stage, { ["$match"] = { [path] = "text" } } }))
    end
  end)

  it("an aggregate converts comparisons in any stage, and the boundaries of $bucket", function()
    local is_today = { ["$eq"] = { "$at", DAY } }
    assert.is_true(t.coll:aggregate({ { ["$sortByCount"] = is_today } })[1]._id)
    assert.is_true(t.coll:aggregate({ { ["$replaceWith"] = { is = is_today } } })[1].is)
    local bucket = { groupBy = "$at", boundaries = { DAY, NEXT_DAY }, default = "other" }
    support.same(occ.date(DAY), t.coll:aggregate({ { ["$bucket"] = bucket } })[1]._id)
  end)
end)

describe("an _id with a declared type", function()
  it("may have a part that scan's option after converts", function()
    local t = support.open { types = { ["_id.day"] = "date" } }
    assert(t.coll:insert_many { { _id = { day = DAY } }, { _id = { day = NEXT_DAY } } })
    support.same(occ.date(NEXT_DAY), t.coll:scan(nil, { after = { day = DAY } })()._id.day)
  end)

  it("is not converted in an event, so a stream reads old documents of any id", function()
    local t = support.open()
    local stream = assert(t.coll:watch { documents = true })
    t:put({ _id = "old", n = 1 }, { _id = ID, n = 2 })
    assert.equal(1, assert(stream:next()).doc.n)
    assert.equal(2, assert(stream:next()).doc.n)
    stream:close()
  end)
end)
