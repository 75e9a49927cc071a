local db = require "spec.support.db"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"
local support = require "spec.updates.support"

local ADD = support.ADD

local function every_call(t, add)
  local seen = {}
  local function check(n)
    local stored = t:stored(1)
    local tag = t.coll:etag(stored.version)
    assert.equal(n, stored.n)
    assert.is_nil(seen[tag])
    seen[tag] = true
    return stored.version
  end
  local stale = assert(t.coll:update(1, add, { create = { n = 10 } }))
  check(11)
  for round = 0, 2 do
    assert.equal(assert(t.coll:update(1, add)).version, check(12 + 5 * round))
    local first = assert(t.coll:update_first({ _id = 1 }, add, { sort = { n = 1 } }))
    assert.equal(first.version, check(13 + 5 * round))
    assert.equal(1, t.coll:update_many(occ.ALL, add))
    local version = assert(t.coll:update_if(1, check(14 + 5 * round), add))
    assert.equal(version, check(15 + 5 * round))
    assert.equal(15 + 5 * round, assert(t.coll:find_and_modify_if(1, version, add)).n)
    check(16 + 5 * round)
  end
  stale.n = 0
  db.fails("conflict", t.coll:save(stale))
end

support.each_way(function(title, open, add)
  describe("with " .. title .. ", an update", function()
    for _, kind in ipairs { "replica_set", "standalone", "cluster" } do
      it("gives a new version in every call, on a " .. kind, function()
        local server = servers["shared_" .. kind]()
        every_call(open { server = server, collection = { receipts = 4 } }, add)
      end)
    end

    it("versions documents whose version is missing or null", function()
      local t = open()
      for id = 1, 6 do
        t:put { _id = id, n = 0, version = id % 2 == 0 and occ.null or nil }
      end
      local stale = assert(t.coll:find())
      assert(t.coll:update(1, add))
      assert(t.coll:update(2, add))
      for id = 3, 4 do
        local claimed = t.coll:update_first({ n = 0 }, add, { sort = { _id = 1 } })
        assert.equal(id, claimed._id)
      end
      assert.equal(2, t.coll:update_many({ n = 0 }, add))
      for _, doc in ipairs(stale) do
        doc.n = 100
        assert.equal(1, db.fails("conflict", t.coll:save(doc)).current.n)
        assert.is_nil(t:stored(doc._id)._occ)
      end
    end)

    it("refuses a version of another type, and changes nothing", function()
      local t = open()
      assert(t.coll:insert { _id = 2, n = 0 })
      t:put { _id = 1, n = 0, version = "v1" }
      assert.matches("is a string", db.fails("invalid", t.coll:update(1, add)).message)
      db.fails("invalid", t.coll:update_first({ n = 0 }, add, { sort = { _id = 1 } }))
      db.fails("invalid", t.coll:update_many({ n = 0 }, add))
      assert.equal(2, #t:all { n = 0 })
    end)

    it("applies a once key one time, also when it creates", function()
      local t = open { collection = { receipts = 4 } }
      for n, key in ipairs { "$first", "second" } do
        local opts = { once = key, create = { n = 0 } }
        local doc, info = assert(t.coll:update(1, add, opts))
        assert.same({ n, { created = n == 1, replayed = false } }, { doc.n, info })
        doc, info = assert(t.coll:update(1, add, opts))
        assert.same({ n, { created = false, replayed = true } }, { doc.n, info })
        assert.is_true(select(2, t.coll:modify(1, error, { once = key })).replayed)
      end
    end)

    it('returns a table that saves under guard = "document"', function()
      local t = open { collection = { guard = "document", receipts = 2, int_keys = { "bag" } } }
      local doc = assert(t.coll:update(1, add, { create = { n = 0, bag = { [7] = 1 } } }))
      for n = 2, 3 do
        doc.bag[7] = n
        assert(t.coll:save(doc))
        doc = assert(t.coll:update(1, add))
        assert.same({ n, { [7] = n } }, { doc.n, doc.bag })
      end
    end)
  end)
end)

describe("update_many with array_filters", function()
  it("takes documents whose version is null or missing", function()
    local t = db.open { collection = { version = { start = 5 } } }
    t:put({ _id = 1, list = { 0, 7 } }, { _id = 2, list = { 0, 7 }, version = occ.null })
    local update, opts = { ["$set"] = { ["list.$[e]"] = 1 } }, { array_filters = { { e = 0 } } }
    assert.equal(2, assert(t.coll:update_many(occ.ALL, update, opts)))
    assert.equal(2, #t:all { list = { 1, 7 }, version = 5 })
  end)
end)

for form, add in pairs(support.FORMS) do
  describe("an update by " .. form, function()
    for start, first in pairs { [0] = 1, [1] = 1, [100] = 100 } do
      it("honours start = " .. start, function()
        local t = db.open { collection = { version = { start = start } } }
        assert.equal(start, t.coll:update("new", add, { create = { n = 0 } }).version)
        t:put({ _id = 1, n = 0 }, { _id = 2, n = 0 }, { _id = 3, n = 0, version = occ.null })
        assert.equal(first, t.coll:update(1, add).version)
        assert.equal(2, t.coll:update_many({ n = 0 }, add))
        assert.same({ first, first }, { t:stored(2).version, t:stored(3).version })
      end)
    end

    it('honours start = "clock"', function()
      local t = db.open { collection = { version = { start = "clock" } } }
      t:put({ _id = 1, n = 0 }, { _id = 2, n = 0 }, { _id = 3, n = 0 })
      assert(t.coll:update(1, add))
      assert(t.coll:update_first({ n = 0 }, add, { sort = { _id = 1 } }))
      assert.equal(1, t.coll:update_many({ n = 0 }, add))
      assert(t.coll:update(4, add, { create = { n = 0 } }))
      assert.equal(4, #t:all { n = 1, version = { ["$gte"] = 1e13, ["$lte"] = 9e13 } })
    end)

    it("finds unversioned documents by a filter on the version", function()
      local t = db.open { collection = { version = { start = 5 } } }
      t:put({ _id = 1, n = 0 }, { _id = 2, n = 0, version = occ.null })
      assert.equal(1, t.coll:update_many({ version = { ["$exists"] = false } }, add))
      local is_null = { ["$expr"] = { ["$eq"] = { "$version", occ.null } } }
      assert.equal(1, t.coll:update_many(is_null, add))
      assert.equal(2, #t:all { n = 1, version = 5 })
    end)

    it("advances a date that is ahead of the clock", function()
      local t = db.open { collection = { version = { type = "date" } } }
      local ahead = (os.time() + 3600) * 1000
      t:put({ _id = 1, n = 0, version = occ.date_ms(ahead) }, { _id = 2, n = 0 })
      assert(t.coll:update(1, add))
      assert.equal(1, t.coll:update_first(occ.ALL, add, { sort = { _id = 1 } })._id)
      assert.equal(2, t.coll:update_many(occ.ALL, add))
      assert.same({ _id = 1, n = 3, version = occ.date_ms(ahead + 3) }, t:stored(1))
      assert.equal(1, t:stored(2).n)
    end)

    it("refuses a double that adding one would not change", function()
      local t = db.open()
      t:put { _id = 1, n = 0, version = occ.double(2 ^ 53) }
      assert.matches("too large", db.fails("invalid", t.coll:update(1, add)).message)
      db.fails("invalid", t.coll:update_many(occ.ALL, add))
    end)
  end)
end

describe("update_many, where it writes each document", function()
  local DATED = { version = { type = "date" } }

  it("does not repeat a long filter in every write", function()
    local t, docs, ids = db.open { proxy = true, collection = DATED }, {}, {}
    for i = 1, 200 do
      docs[i], ids[i] = { _id = i, n = 0 }, i
    end
    assert(t.coll:insert_many(docs))
    t.proxy:take_commands()
    assert.equal(200, t.coll:update_many({ _id = { ["$in"] = ids } }, ADD))
    local sent = 0
    for _, command in ipairs(t.proxy:take_commands()) do
      sent = sent + command.size
    end
    assert.is_true(sent < 200 * 400, sent .. " bytes")
    assert.equal(200, #t:all { n = 1 })
  end)

  it("keeps the filter for a positional path", function()
    local t = db.open { collection = DATED }
    t:put(
      { _id = 1, a = { 1, 2 }, b = { { k = 1 } } },
      { _id = 2, a = { 2, 1 }, b = { { k = 1 } } }
    )
    assert.equal(2, t.coll:update_many({ a = 2 }, { ["$set"] = { ["a.$"] = 5 } }))
    assert.equal(2, t.coll:update_many({ ["b.k"] = 1 }, { ["$inc"] = { ["b.$.k"] = 1 } }))
    assert.same({ { 1, 5 }, { 5, 1 }, 2 }, { t:stored(1).a, t:stored(2).a, t:stored(2).b[1].k })
  end)

  it("refuses a bad update even if nothing matches", function()
    db.fails("invalid", db.open({ collection = DATED }).coll:update_many(occ.ALL, { n = 1 }))
  end)
end)

describe("a pipeline", function()
  local FORGED = { _id = 9, version = 1, _occ = { once = { "forged" } }, n = 5 }
  local KEPT = {
    { ["$replaceWith"] = { ["$literal"] = FORGED } },
    { ["$replaceRoot"] = { newRoot = { n = 5 } } },
    { ["$replaceRoot"] = { newRoot = "$inner" } },
    { ["$project"] = { n = "$inner.n" } },
    { ["$project"] = { n = "$inner.n", version = 1, _id = true } },
  }

  for _, receipts in ipairs { 0, 4 } do
    it("carries the library's fields into a new root, with receipts = " .. receipts, function()
      local t = db.open { collection = { receipts = receipts } }
      for id, stage in ipairs(KEPT) do
        local record = receipts > 0 and { once = { "paid" } } or nil
        t:put { _id = id, version = 7, inner = FORGED, _occ = record }
        assert.same({ _id = id, version = 8, n = 5 }, t.coll:update(id, { stage }))
        assert.same(record and record.once, (t:stored(id)._occ or {}).once)
      end
    end)
  end

  it("can drop and keep fields by projection", function()
    local t = db.open()
    t:put { _id = 1, version = 1, a = { b = 1, c = 2 }, d = 3 }
    local doc = t.coll:update(1, { { ["$project"] = { a = { b = 0 }, version = 1 } } })
    assert.same({ _id = 1, version = 2, a = { c = 2 }, d = 3 }, doc)
    assert.same({ _id = 1, version = 3 }, t.coll:update(1, { { ["$project"] = { _id = 1 } } }))
  end)

  it("is refused where it names one of them, as operators are", function()
    local t = db.open()
    t:put { _id = 1, n = 0 }
    for _, update in ipairs {
      { { ["$set"] = { version = 1 } } },
      { { ["$addFields"] = { ["_occ.once"] = { "x" } } } },
      { { ["$set"] = { n = 1 } }, { ["$unset"] = "version" } },
      { { ["$unset"] = { "n", "_occ" } } },
      { { ["$project"] = { _id = 0, n = 1 } } },
      { { ["$project"] = { version = "$n" } } },
      { { ["$project"] = { _occ = { once = 0 } } } },
      { ["$inc"] = { version = 1 } },
      { ["$rename"] = { n = "version" } },
    } do
      assert.matches("belongs to", db.fails("invalid", t.coll:update(1, update)).message)
      db.fails("invalid", t.coll:update_many(occ.ALL, update))
      db.fails("invalid", t.coll:update_if(1, occ.UNVERSIONED, update))
    end
    db.fails("invalid", t.coll:update(1, { { ["$out"] = "other" } }))
    db.fails("invalid", t.coll:update(1, { ADD }))
    db.fails("invalid", t.coll:update(1, { "n" }))
    assert.same({ _id = 1, n = 0 }, t:stored(1))
  end)
end)
