-- The files in stored/ are what releases 0.1.0 (format 1) and 0.2.0 (format 2) left in a database,
-- as Extended JSON. Each document is the same player, and its `_id` says how it was written.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local process = require "spec.support.process"

local TYPES = { timestamp = "timestamp", date = "date", uuid = "uuid" }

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
    for line in io.lines(process.path(("spec/versions/stored/format%d.jsonl"):format(format))) do
      local old = assert(occ.from_json(line))
      local id, record = old._id, old._occ or {}

      it("opens whole, and takes writes: " .. id, function()
        local options = { version = { type = TYPES[id] }, int_keys = { "bag" } }
        local t = db.open { random_start = true, collection = options }
        t:put(old)
        local doc = assert(t.coll:get(id))
        assert.same(player(id, old.version), doc)
        for _, key in ipairs(record.once or {}) do
          assert.is_true(select(2, assert(t.coll:modify(id, error, { once = key }))).replayed)
        end

        -- The holder of the abandoned lease has no record, as if it had expired.
        local lease = assert(t.coll:acquire(id))
        lease.doc.gold = lease.doc.gold + 1
        assert(lease:release())
        db.fails("conflict", t.coll:update_if(id, old.version, { ["$inc"] = { gold = 1 } }))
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
