-- Declared types in whole documents: inserts, edits, replacements, merges and keys.
local db = require "spec.support.db"
local loop = require "spec.combine.loop"
local occ = require "mongo_occ"
local support = require "spec.types.support"

local ID, OTHER_ID, DAY, NEXT_DAY = support.ID, support.OTHER_ID, support.DAY, support.NEXT_DAY
local id, other_id = occ.object_id(ID), occ.object_id(OTHER_ID)
local day, next_day = occ.date(DAY), occ.date(NEXT_DAY)
local json, refuses, same = support.json, support.refuses, support.same

local function patch(text)
  return function(doc)
    occ.merge_patch(doc, json(text))
  end
end

describe("with types, an edit", function()
  local t, seen

  before_each(function()
    t = support.open {
      validate = function(doc)
        seen = doc
      end,
    }
    assert(t.coll:insert { _id = ID, at = DAY, tiers = { { price = "5" } }, guests = {} })
  end)

  local function is_everywhere(name, expected, doc)
    same(expected, t:stored(id)[name])
    same(expected, doc[name])
    same(expected, seen[name])
  end

  it("stores a date that was cleared and is set again", function()
    assert(t.coll:modify(ID, patch '{"at":null}'))
    is_everywhere("at", next_day, assert(t.coll:modify(ID, patch '{"at":"2024-02-01"}')))
    assert.equal(1, t.coll:count { at = { ["$gt"] = day } })
  end)

  it("stores decimals in a list that was emptied and is refilled", function()
    assert(t.coll:modify(ID, patch '{"tiers":[]}'))
    local doc = assert(t.coll:modify(ID, patch '{"tiers":[{"price":"1.50"},{"price":2}]}'))
    is_everywhere("tiers", { { price = occ.decimal("1.50") }, { price = occ.decimal("2") } }, doc)
  end)

  it("stores an id that is added to an empty list", function()
    local doc = assert(t.coll:modify(ID, patch(('{"guests":["%s"]}'):format(OTHER_ID))))
    is_everywhere("guests", { other_id }, doc)
  end)

  for name, write in pairs {
    modify = function(edit)
      return t.coll:modify(ID, edit)
    end,
    ["modify from a table"] = function(edit)
      return t.coll:modify(ID, edit, { from = assert(t.coll:get(ID)) })
    end,
    modify_many = function(edit)
      local docs, _, failure = t.coll:modify_many({ ID }, edit)
      return docs and docs[1], nil, failure and failure.items[1]
    end,
    save = function(edit)
      local doc = assert(t.coll:get(ID))
      edit(doc)
      return t.coll:save(doc)
    end,
    ["a save that merges"] = function(edit)
      local doc = assert(t.coll:get(ID))
      assert(t:rival():update(id, { ["$inc"] = { views = 1 } }))
      edit(doc)
      return t.coll:save(doc, { merge = true })
    end,
    transact = function(edit)
      local docs, message, failure = t.client:transact({ { t.coll, ID } }, edit)
      return docs and docs[1], message, failure
    end,
    ["a lease"] = function(edit)
      local lease = assert(t.coll:acquire(ID))
      edit(lease.doc)
      local doc, message, failure = lease:save()
      lease.doc.total = doc and lease.doc.total
      assert(lease:release())
      return doc, message, failure
    end,
    ["occ.replace"] = function(edit)
      return t.coll:modify(ID, function()
        local new = { _id = ID }
        edit(new)
        return occ.replace(new)
      end)
    end,
    replace_if = function(edit)
      local new = {}
      edit(new)
      local version, message, failure = t.coll:replace_if(ID, t:stored(id).version, new)
      return version and t.coll:get(ID), message, failure
    end,
  } do
    it("converts or is invalid in " .. name, function()
      local _, _, failure = write(function(doc)
        doc.total = "junk"
      end)
      refuses('field "total" is declared a decimal', nil, failure.message, failure)
      assert.is_nil(t:stored(id).total)
      local doc = assert(write(function(doc)
        doc.total = "9.90"
      end))
      is_everywhere("total", occ.decimal("9.90"), doc)
    end)
  end

  it("changes nothing where text stands for the stored value", function()
    local doc, info = assert(t.coll:modify(ID, function(doc)
      doc._id, doc.at, doc.tiers = ID, DAY, { { price = 5 } }
    end))
    assert.is_false(info.changed)
    assert.equal(day, doc.at)
  end)

  it("converts a transaction's further writes", function()
    assert(t.client:transact({ { t.coll, ID } }, function()
      return { occ.insert(t.coll, { _id = OTHER_ID, at = DAY }) }
    end))
    assert(t.client:transact({ { t.coll, ID } }, function()
      return { occ.update(t.coll, OTHER_ID, { ["$inc"] = { total = "0.5" } }) }
    end))
    same({ day, occ.decimal("0.5") }, { t:stored(other_id).at, t:stored(other_id).total })
  end)

  it("shows its type in a lease's table, which is kept if it cannot be saved", function()
    local lease = assert(t.coll:acquire(ID, { on_error = function() end }))
    lease.doc.total = "1.5"
    assert(t.coll:update(ID, { ["$set"] = { at = NEXT_DAY } }))
    assert(lease:save())
    is_everywhere("at", next_day, lease.doc)
    is_everywhere("total", occ.decimal("1.5"), lease.doc)
    lease.doc.at = "junk"
    refuses('"at"', lease:release())
    t.client:close()
    assert.equal(1, #assert(t:rival({ types = support.TYPES }):unsaved(ID)))
  end)

  it("converts what a merge rule returns", function()
    local doc = assert(t.coll:get(ID))
    assert(t.coll:update(ID, { ["$set"] = { total = 1 } }))
    doc.total = 2
    local rules = {
      total = function(_, mine, theirs)
        return tonumber(mine.text) + tonumber(theirs.text)
      end,
    }
    is_everywhere("total", occ.decimal("3"), assert(t.coll:save(doc, { merge = rules })))
  end)

  it("leaves stored values of other types alone, wherever their elements move", function()
    local old = { { price = "junk" }, { id = 1, price = "7" }, { price = 8.5 } }
    t:update(id, { ["$set"] = { at = "junk", tiers = old, guests = {} } })
    assert(t.coll:modify(ID, function(doc)
      doc.tiers[2].state = "edited"
      doc.tiers = { doc.tiers[3], doc.tiers[1], doc.tiers[2], { price = "7" } }
    end))
    local stored = t:stored(id)
    old[2].state = "edited"
    same({ old[3], old[1], old[2], { price = occ.decimal("7") } }, stored.tiers)
    same({ "junk", {} }, { stored.at, stored.guests })
  end)

  it("takes the declared type, not the stored one", function()
    t:update(id, { ["$set"] = { total = day, seats = occ.decimal("1") } })
    local doc = assert(t.coll:modify(ID, function(doc)
      doc.total, doc.seats = "3", 4
    end))
    is_everywhere("total", occ.decimal("3"), doc)
    is_everywhere("seats", 4, doc)
  end)

  it("keeps a binary value's subtype through plain JSON", function()
    local coll = t:rival { types = { hash = "binary" } }
    local doc = assert(coll:insert { _id = 1, hash = occ.binary("abc", 5) })
    assert(coll:replace_if(1, 1, json(occ.to_json(doc, { plain = true }))))
    assert.equal(occ.binary("abc", 5), t:stored(1).hash)
  end)

  it("follows the collection that saves a table, wherever it was read or packed", function()
    local plain = t.client:collection(t.name)
    local doc = assert(plain:get(id))
    doc.total = "1"
    is_everywhere("total", occ.decimal("1"), assert(t.coll:save(occ.unpack(occ.pack(doc)))))

    doc = assert(plain:get(id))
    doc.seats = "2"
    is_everywhere("seats", 2, assert(t.coll:save(doc)))

    doc = assert(t.coll:get(ID))
    doc.venue = { id = "junk" }
    refuses('"venue.id"', occ.pack(doc))
    doc.venue, doc.guests = nil, { ID }
    assert(plain:save(occ.unpack(occ.pack(doc))))
    same({ id }, t:stored(id).guests)
  end)
end)

describe("with types, a key", function()
  local t

  before_each(function()
    t = support.open()
    assert(t.coll:insert_many {
      { _id = ID, at = DAY, guests = { OTHER_ID } },
      { _id = OTHER_ID, at = NEXT_DAY },
    })
  end)

  it("is converted in reads", function()
    assert.equal(id, assert(t.coll:get(ID))._id)
    assert.equal(other_id, assert(t.coll:get(occ.where("at", NEXT_DAY)))._id)
    assert.equal(id, assert(t.coll:get(occ.where("guests", OTHER_ID)))._id)
    local docs = assert(t.coll:get_many { OTHER_ID, id })
    assert.same({ other_id, id }, { docs[1]._id, docs[2]._id })
    local next_document = t.coll:scan(nil, { after = ID })
    assert.equal(other_id, next_document()._id)
    assert.is_nil(next_document())
    assert.not_matches("this key is text", db.fails("not_found", t.coll:get(("0"):rep(24))).message)
  end)

  it("is converted in writes", function()
    assert.equal(2, t.coll:update_if(ID, 1, { ["$set"] = { n = 1 } }))
    local keeps_key = { ["$set"] = { at = DAY, n = 2 } }
    assert(t.coll:update(occ.where("at", DAY), keeps_key, { once = "k" }))
    assert(t.coll:delete_if(ID, 3))
    assert(t.coll:delete(OTHER_ID))
    assert.same({}, t:all())
  end)

  it("goes into what is created with its type", function()
    assert(t.coll:delete(ID))
    local doc = assert(t.coll:update(ID, { ["$inc"] = { total = 1 } }, { create = { tiers = {} } }))
    same({ id, occ.decimal("1"), occ.array() }, { doc._id, doc.total, doc.tiers })
    assert(t.coll:create_index({ at = 1 }, { unique = true, sparse = true }))
    doc = assert(t.coll:modify(occ.where("at", DAY), function() end, { create = { seats = "1" } }))
    same({ day, 1 }, { t:stored(doc._id).at, doc.seats })
  end)

  it("is invalid if it cannot be, and stays out of the message", function()
    local named = 'field "_id" is declared an object id'
    refuses(named, t.coll:get("junk"))
    refuses(named, t.coll:get_many { ID, "junk" })
    refuses(named, t.coll:modify("junk", error))
    refuses(named, t.coll:delete("junk"))
    refuses(named, t.coll:acquire("junk"))
    refuses(named, t.coll:insert { _id = "junk" })
    refuses(named, t.coll:get(json '{"$ne":"junk"}'))
    refuses('field "at"', t.coll:get(occ.where("at", "junk")))
    assert.error_matches(t.coll:scan(nil, { after = "junk" }), named, 1, true)
  end)

  it("is one document as text and as an id", function()
    assert.error_matches(function()
      t.client:transact({ { t.coll, ID }, { t.coll, id } }, error)
    end, "same document")
  end)

  loop.across_pcall(it, pending)("shares a group as text and as an id", function()
    local game = loop.open { collection = { types = support.TYPES } }
    game:put { _id = id, n = 0, version = 0 }
    local calls = {}
    for i, key in ipairs { id, ID, id, ID:upper() } do
      calls[i] = game:start(function()
        return game.coll:modify(key, i == 1 and game.linger or function(doc)
          doc.n = doc.n + 1
        end)
      end)
    end
    for _, call in ipairs(calls) do
      assert(game:finish(call))
    end
    assert.equal(3, game:stored(id).n)
    assert.equal(2, game.client:stats().combined)
  end)
end)

describe("a merge patch whose failure is ignored", function()
  local t
  local BAD = '{"title":"Hello","at":"junk"}'

  before_each(function()
    t = db.open()
    t:put { _id = 1, at = day, data = { at = day }, version = 1 }
  end)

  it("makes the write invalid", function()
    refuses('"at" replaces a date', t.coll:modify(1, patch(BAD)))
    refuses("not a list", t.coll:modify(1, patch "[1]"))
    refuses('"at"', t.client:transact({ { t.coll, 1 } }, patch(BAD)))
    refuses(
      '"at"',
      t.coll:modify(1, function(doc)
        doc.edits = 1
        patch(BAD)(doc.data)
        patch '{"other":1}'(doc.data)
      end)
    )
    local copy = assert(t.coll:get(1))
    patch(BAD)(copy)
    refuses('"at"', t.coll:replace_if(1, 1, copy))
    patch(BAD)(copy)
    refuses(
      '"at"',
      t.coll:modify(1, function(doc)
        occ.replace(doc, copy)
      end)
    )
    assert.equal(1, t:stored(1).version)
  end)

  it("fails one save, and none once a patch has put it right", function()
    local doc = assert(t.coll:get(1))
    patch(BAD)(doc)
    refuses('"at"', t.coll:save(doc))
    assert(t.coll:save(doc))
    patch(BAD)(doc)
    patch '{"at":"2024-02-01"}'(doc)
    assert(t.coll:save(doc))
    assert.equal(next_day, t:stored(1).at)
  end)

  it("does not cost a lease its last save", function()
    local lease = assert(t.coll:acquire(1))
    lease.doc.gold = 5
    patch(BAD)(lease.doc)
    assert(lease:release())
    assert.equal(5, t:stored(1).gold)
  end)
end)
