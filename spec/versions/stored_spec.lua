-- Releases 0.1.0 (format 1) and 0.2.0 (format 2) wrote the files in stored/, so never edit them.
--
--   formatN.jsonl        documents: each is the same player, and its `_id` says how it was written
--   formatN_tags.txt     the entity tag that the release gave each of those
--   format2_holder.json  the record in occ_leases of the process that died holding "held"
--   format2_packed.txt   what occ.pack returned, in hex; its tables are "counter" in test.packed
local bson = require "spec.codec.support.bson"
local db = require "spec.support.db"
local held = require "mongo_occ.store.held"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"

local TYPES = { timestamp = "timestamp", date = "date", uuid = "uuid" }

local function fixture(name)
  return assert(scratch.read(process.path("spec/versions/stored/" .. name)))
end

-- The second word of the line that starts with `name`.
local function entry(file, name)
  return (assert(("\n" .. fixture(file)):match("\n" .. name .. " (%S+)"), name))
end

local function document(id)
  local line = fixture("format2.jsonl"):match('{ "_id" : "' .. id .. '"[^\n]*')
  return (assert(occ.from_json(line)))
end

local function open_with(id, options)
  local t = db.open { random_start = true, collection = options }
  t:put(document(id))
  return t
end

local function player(id, version)
  return {
    _id = id,
    version = version,
    gold = 101,
    name = "Zoë",
    ratio = 0.5,
    big = 7,
    price = occ.decimal("9.90"),
    joined = occ.date("2024-03-01T09:00:00Z"),
    nick = occ.null,
    tags = {},
    bag = { [1001] = { count = 2 } },
  }
end

-- Its bytes, with the types of its numbers, apart from what a write changes.
local function the_rest(stored)
  stored.gold, stored.version, stored._occ = nil, nil, nil
  return occ.encode(stored)
end

for format = 1, 2 do
  describe("a document in format " .. format, function()
    for line in fixture("format" .. format .. ".jsonl"):gmatch("[^\n]+") do
      local old = assert(occ.from_json(line))
      local id, record = old._id, old._occ or {}

      it("opens whole, and takes writes: " .. id, function()
        local options = { version = { type = TYPES[id] }, int_keys = { "bag" } }
        local t = db.open { random_start = true, collection = options }
        t:put(old)
        local doc = assert(t.coll:get(id))
        assert.same(player(id, old.version), doc)
        local tag = entry("format" .. format .. "_tags.txt", id)
        assert.equal(tag, t.coll:etag(doc))
        assert(t.coll:modify(id, function() end, { if_match = tag }))
        for _, key in ipairs(record.once or {}) do
          assert.is_true(select(2, assert(t.coll:modify(id, error, { once = key }))).replayed)
        end

        -- A lease's holder has no record, as if it had expired.
        local lease = assert(t.coll:acquire(id))
        lease.doc.gold = lease.doc.gold + 1
        assert(lease:release())
        db.fails("conflict", t.coll:update_if(id, old.version, { ["$inc"] = { gold = 1 } }))
        db.fails("conflict", t.coll:modify(id, error, { if_match = tag }))
        doc = assert(t.coll:get(id))
        doc.gold = doc.gold + 1
        assert(t.coll:save(doc))

        local stored = t:stored(id)
        assert.equal(103, stored.gold)
        assert.same({ record.commits, record.once }, { stored._occ.commits, stored._occ.once })
        if not TYPES[id] then
          assert.equal(old.version + 3, stored.version)
        end
        assert.equal(the_rest(assert(occ.from_json(line))), the_rest(stored))
      end)
    end
  end)
end

local function add_gold(doc)
  doc.gold = doc.gold + 1
end

describe("a process of 0.2.0 that has died", function()
  it("in its turn holds a fair writer up only for a while", function()
    local t = open_with("turn", { fair = true })
    assert.equal(102, assert(t.coll:modify("turn", add_gold)).gold)
    assert.is_nil((t:stored("turn")._occ or {}).turn)
  end)

  it("with a lease keeps it until its record expires", function()
    local t = open_with("held")
    local record = assert(occ.from_json(fixture("format2_holder.json")))
    local function expire_in(seconds)
      record.expires = occ.date_ms((os.time() + seconds) * 1000)
      local statement = { q = { _id = record._id }, u = record, upsert = true }
      t:command(
        "update",
        "occ_leases",
        "updates",
        { statement },
        "writeConcern",
        { w = "majority" }
      )
    end
    expire_in(600)
    assert.equal("game-1", db.fails("leased", t.coll:acquire("held", { hand_over = false })).holder)
    db.fails("leased", t.coll:modify("held", add_gold))
    expire_in(-400) -- Past any grace.
    assert.equal(102, assert(t.coll:modify("held", add_gold)).gold)
  end)
end)

describe("what 0.2.0 packed", function()
  local function unpacked(name)
    return (assert(occ.unpack(bson.unhex(entry("format2_packed.txt", name)))))
  end

  it("is tables that can be saved, whose edits land once", function()
    local t = db.open()
    t.name = "packed"
    local options = { int_keys = { "bag" }, merge = { gold = "sum" }, otherwise = "mine" }
    local coll = t.client:collection(t.name, options)
    local own = assert(coll:insert { _id = "own" })
    local function table_of(name)
      local doc = unpacked(name)
      -- The server that it was read from has gone, and a table is never saved to another.
      held.find(doc).coll.cluster = held.find(occ.unpack(occ.pack(own))).coll.cluster
      return doc
    end
    t:put(document("counter"))

    local unedited = table_of("unedited")
    assert.same(player("counter", 2), unedited)
    assert(coll:save(table_of("edited")))
    db.fails("conflict", coll:save(table_of("edited")))
    add_gold(unedited)
    assert(coll:save(unedited))

    local expected = player("counter", 4)
    expected.gold, expected.bag[7], expected.wide = 152, { count = 1 }, 1
    assert.same(expected, coll:get("counter"))
    local long = { ["$type"] = "long" }
    assert.equal(1, #t:all { big = long, wide = long, tags = { ["$type"] = "array" } })
  end)

  it("is values with their types and order", function()
    local values = unpacked("values")
    local expected = {
      yes = true,
      no = false,
      whole = 7,
      real = 0.5,
      text = "Zoë",
      none = occ.null,
      list = occ.array(),
      map = { [1001] = 2 },
      sort = occ.ordered("b", 1, "a", -1),
      id = occ.object_id("65a1b2c3d4e5f60718293a4b"),
      decoded = occ.ordered("z", occ.int64(1), "a", occ.array()),
      body = occ.ordered("joined", "2025-01-01T00:00:00Z", "name", { ["$ne"] = "" }),
    }
    local options = { int_keys = { "map" }, canonical = true }
    assert.equal(assert(occ.to_json(expected, options)), occ.to_json(values, options))
  end)

  it("is still a request's body, with no operator in it", function()
    local t, body = open_with("counter"), unpacked("values").body
    assert.equal(0, t.coll:count { name = body.name })
    assert.equal(1, t.coll:count { name = { ["$ne"] = "" } })
  end)
end)
