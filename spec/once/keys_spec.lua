local clock = require "spec.support.clock"
local core = require "mongo_occ.core"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"
local servers = require "spec.support.servers"
local support = require "spec.once.support"

local ADD, FULL, QUICK = support.ADD, support.FULL, support.QUICK
local calls, fill, holds = support.calls, support.fill, support.holds
local increment, is_replayed = support.increment, support.is_replayed

local function open(collection, options)
  options = options or {}
  options.uri, options.collection = QUICK, collection
  return support.open(options)
end

local function is_reused(...)
  return db.fails("invalid", ...).reused
end

for name, call in pairs(calls) do
  describe("the once key of " .. name, function()
    it(
      "needs no option, and outlasts any number of others in a document of bounded size",
      function()
        local t = open()
        fill(t.coll, "k", 3 * FULL, call)
        for i = 1, 3 * FULL do
          assert.is_true(is_replayed(call, t.coll, "k" .. i))
        end
        local stored = t:stored(1)
        assert.same({ 3 * FULL, 3 * FULL + 1 }, { stored.n, stored.version })
        assert.is_true(#stored._occ.keys <= FULL and #stored._occ.once <= FULL)
      end
    )

    it("is invalid with another fingerprint, in the document and in the archive", function()
      local t = open { receipts = 16 }
      assert.is_false(is_replayed(call, t.coll, "a", "add 10"))
      for _, others in ipairs { 0, 40 } do
        fill(t.coll, "k", others)
        local before = t:stored(1)
        assert.is_true(is_reused(call(t.coll, { once = "a", fingerprint = "add 500" })))
        assert.is_true(is_replayed(call, t.coll, "a", "add 10"))
        assert.is_true(is_replayed(call, t.coll, "a"))
        assert.same(before, t:stored(1))
      end
      assert.is_false(holds(t, "a"))
    end)
  end)
end

describe("a once key", function()
  for name, server in pairs { standalone = "shared_standalone", mongos = "shared_cluster" } do
    it("is archived with default options on a " .. name, function()
      local t = db.open { server = servers[server]() }
      if name == "mongos" then
        t.server:shard(t.database .. "." .. t.name, { realm = 1 }, { realm = 5 })
        t.coll = t.client:collection(t.name, { shard_key = "realm" })
      end
      t:put { _id = 1, n = 0, realm = 7, version = 1 }
      fill(t.coll, "k", FULL / 2)
      fill(t.coll, "u", FULL / 2 + 1, function(coll, opts)
        return coll:update(occ.where("_id", 1, "realm", 7), ADD, opts)
      end)
      assert.is_false(holds(t, "k1"))
      assert.is_true(is_replayed(calls.modify, t.coll, "k1"))
      assert.is_true(is_replayed(calls.update, t.coll, "k2"))
      assert.equal(FULL + 1, t:stored(1).n)
    end)
  end

  for _, options in ipairs {
    { version = { type = "timestamp" } },
    { version = { type = "date" } },
    { version = { type = "uuid" } },
    { guard = "document", receipts = 2, attempts = 1 },
    { fair = true },
  } do
    it("is archived with " .. occ.to_json(options), function()
      local t = db.open { uri = QUICK, collection = options }
      assert(t.coll:insert { _id = 1, n = 0 })
      for name, call in pairs(calls) do
        fill(t.coll, name, FULL / 2 + 1, call)
      end
      for name, call in pairs(calls) do
        assert.is_true(is_replayed(call, t.coll, name .. 1))
      end
      assert.equal(5 * (FULL / 2 + 1), t:stored(1).n)
      assert.is_true(#t:stored(1)._occ.keys <= FULL)
    end)
  end

  it("survives every kind of write, and receipts that roll over", function()
    local t = open { receipts = 2 }
    fill(t.coll, "k", FULL)
    local stale = assert(t.coll:get(1))
    -- This trims, and then declines. A name with a dot makes the next write replace the document.
    db.fails(
      "aborted",
      t.coll:modify(1, function()
        return false
      end, { once = "declined" })
    )
    assert.is_false(holds(t, "k1"))
    stale["a.b"] = 1
    assert(t.coll:save(stale))
    for i = 1, FULL do
      assert(t.coll:modify(1, function()
        return occ.replace { n = 0, ["a.b"] = -i }
      end, { once = "r" .. i }))
    end
    assert(t.coll:replace_if(1, t:stored(1).version, { n = 0 }))
    assert(t.coll:update(1, { { ["$replaceWith"] = { n = 0 } } }))
    for i = 1, FULL do
      assert.is_true(is_replayed(calls.update, t.coll, "k" .. i))
      assert.is_true(is_replayed(calls.modify, t.coll, "r" .. i))
    end
    assert.is_true(#t:stored(1)._occ.keys <= FULL)
  end)

  it("goes with its document, and is not shared with a copy of it", function()
    local t = open()
    fill(t.coll, "k", FULL + 1)
    local copy = t:stored(1)
    copy._id = 2
    t:put(copy)
    fill(t.coll, "later", FULL)
    assert.is_false(holds(t, "later1"))
    assert.is_false(select(2, assert(t.coll:update(2, ADD, { once = "later1" }))).replayed)

    assert(t.coll:delete(1))
    assert(t.coll:insert { _id = 1, n = 0 })
    fill(t.coll, "new", FULL + 1)
    fill(t.coll, "k", FULL + 1)
  end)

  it("can be used again after once_for, and is then remembered anew", function()
    local t = open { once_for = 1.5 }
    local lasting = t.client:collection(t.name)
    fill(t.coll, "k", FULL + 1)
    clock.sleep(1.6)
    for _, key in ipairs { "k1", "k" .. FULL } do
      assert.is_false(is_replayed(calls.update, lasting, key, "second"))
      assert.is_true(is_replayed(calls.update, lasting, key, "second"))
    end
    assert.is_false(is_replayed(calls.modify, lasting, "k2"))
    fill(lasting, "other", FULL)
    assert.is_false(holds(t, "k1"))
    for _, key in ipairs { "k1", "k2", "k" .. FULL } do
      assert.is_true(is_replayed(calls.modify, t.coll, key))
    end
  end)

  it("lasts 30 days by default, in an archive that the server sweeps", function()
    local t = open()
    local key = t.name .. "-"
    fill(t.coll, key, FULL + 1)
    local filter = { _id = { ["$regex"] = " " .. key .. "1$" } }
    local record = t:command("find", "occ_once", "filter", filter).cursor.firstBatch[1]
    assert.near(30 * 86400, (record.expires.ms - occ.date_ms().ms) / 1000, 60)
    local index = t:command("listIndexes", "occ_once").cursor.firstBatch[2]
    assert.same({ { expires = 1 }, 0 }, { index.key, index.expireAfterSeconds })
    for _, bad in ipairs { 0, -1, "30", 0 / 0, math.huge } do
      assert.error_matches(function()
        t.client:collection("any", { once_for = bad })
      end, "once_for")
    end
  end)

  it("is compared by its bytes, whatever the collection's collation", function()
    local t = db.open { uri = QUICK }
    t:command("create", t.name, "collation", { locale = "en", strength = 1 })
    t:put { _id = 1, n = 0, version = 1 }
    for _, prefix in ipairs { "a", "A", "$a\0" } do
      fill(t.coll, prefix, 12, calls.update)
    end
    for _, key in ipairs { "a1", "A1", "A12", "$a\0" .. 1 } do
      assert.is_true(is_replayed(calls.update, t.coll, key))
    end
  end)

  it("counts for a leased document, whose holder saves meanwhile", function()
    local t = open { merge = { n = "sum" } }
    local lease = assert(t.coll:acquire(1, { save_every = false }))
    for round = 1, 3 do
      fill(t:rival(), round .. "-", FULL / 2 + 1, calls.update)
      lease.doc.n = lease.doc.n + 100
      assert(t.coll:save(lease.doc))
    end
    assert.is_true(is_replayed(calls.update, t:rival(), "1-1"))
    assert(lease:release())
    assert.is_true(is_replayed(calls.modify, t.coll, "1-2"))
    assert.equal(300 + 3 * (FULL / 2 + 1), t:stored(1).n)
  end)

  it("counts in combined groups, among repeats and calls that have none", function()
    local t = open(nil, { client = { host = loop.host } })
    for round = 1, 3 do
      local tasks = {}
      for i = 1, 3 * 40 do
        -- Two callers for each new key, and one that repeats a key of the first round.
        local key = (i % 3 == 0 and 1 or round) .. "-" .. math.ceil(i / 3)
        tasks[#tasks + 1] = function()
          assert(calls.modify(t.coll, { once = key, fingerprint = key }))
        end
      end
      tasks[#tasks + 1] = function()
        assert(calls.modify(t.coll, { fingerprint = "ignored without a key" }))
      end
      tasks[#tasks + 1] = function()
        assert.is_true(is_reused(calls.modify(t.coll, { once = "1-1", fingerprint = "other" })))
      end
      loop.run(tasks)
      assert.equal(round * 41, t:stored(1).n)
    end
    assert.is_false(holds(t, "1-1"))
    assert.is_true(t.client:stats().combined > 0)
  end)

  it("counts in a group whose own trim takes it out of the document", function()
    local t = open(nil, { client = { host = loop.host } })
    fill(t.coll, "k", FULL)
    local tasks = {}
    -- The first call goes alone, and the rest make one group.
    for i, opts in ipairs { {}, { once = "k1" }, { once = "new" }, { once = "k2" } } do
      tasks[i] = function()
        return select(2, assert(calls.modify(t.coll, opts))).replayed
      end
    end
    assert.same({ { false }, { true }, { false }, { true } }, loop.run(tasks))
    assert.is_false(holds(t, "k1"))
    assert.equal(FULL + 2, t:stored(1).n)
  end)

  it("applies once when crowds repeat earlier keys, wherever those are by then", function()
    local t, seed = open(nil, { client = { host = loop.host } }), 18
    for newest = 1, 2 * FULL + 8 do
      local tasks = {}
      for i = 1, 8 do
        seed = seed * 16807 % 2147483647
        local key = "k" .. (i % 4 == 3 and newest or seed % newest + 1)
        tasks[i] = function()
          assert((i == 8 and calls.update or calls.modify)(t.coll, { once = key, timeout = 60 }))
        end
      end
      loop.run(tasks)
    end
    assert.equal(2 * FULL + 8, t:stored(1).n)
  end)

  it("is archived for each document of a batch", function()
    local t, ids = db.open { uri = QUICK }, {}
    for i = 1, 150 do
      ids[i] = i
    end
    for _, round in ipairs { FULL + 1, 2 } do
      for i = 1, round do
        assert(t.coll:modify_many(ids, increment, { once = "k" .. i, create = { n = 0 } }))
      end
    end
    assert.equal(#ids, #t:all { n = FULL + 1 })
    assert.is_false(holds(t, "k1"))
  end)

  it("costs a write without one nothing", function()
    local t = open(nil, { proxy = true })
    assert(calls.modify(t.coll))
    assert(calls.update(t.coll))
    assert.same({ "find", "update", "findAndModify" }, t.proxy:take_names())
    assert.is_nil(t:stored(1)._occ)
  end)

  it("keeps only the start of a fingerprint's SHA-256", function()
    local file, t = scratch.directory("digest") .. "/body", open()
    for _, size in ipairs { 0, 3, 55, 56, 63, 64, 119, 120, 70000 } do
      local body = ("\255body\0"):rep(size):sub(1, size)
      local expected = process.run({ "sha256sum", scratch.write(file, body) }):sub(1, 40)
      assert.equal(expected, core.digest(body))
      assert(calls.update(t.coll, { once = "k" .. size, fingerprint = body }))
      assert.equal(expected, table.remove(t:stored(1)._occ.keys).fingerprint)
    end
  end)
end)

describe("the once key of a transaction", function()
  local t

  before_each(function()
    t = open()
    t:put({ _id = "ada", n = 0, version = 1 }, { _id = "bob", n = 0, version = 1 })
  end)

  local function pay(first, second)
    return t.client:transact({ { t.coll, first }, { t.coll, second } }, function(one, other)
      one.n, other.n = one.n + 1, other.n + 1
    end, { once = "order-1" })
  end

  it("is invalid with other entries, also once it is archived", function()
    assert(pay(1, "ada"))
    for _, others in ipairs { 0, 40 } do
      fill(t.coll, "k", others)
      local failure = db.fails("invalid", pay(1, "bob"))
      assert.is_true(failure.reused)
      assert.matches("occ.insert", failure.message, 1, true)
      assert.is_true(is_reused(calls.transact(t.coll, { once = "order-1" })))
      assert.is_true(select(2, assert(pay("ada", 1.0))).replayed)
    end
    assert.same({ 1, 0 }, { t:stored("ada").n, t:stored("bob").n })
  end)

  it("is invalid where a call on one of its documents has used it", function()
    assert(calls.update(t.coll, { once = "order-1" }))
    assert.is_true(is_reused(pay(1, "ada")))
  end)

  it("is not kept by a document that it only reads", function()
    for _, name in ipairs { "ada", "bob" } do
      local entries = { { t.coll, name }, { t.coll, 1 } }
      assert(t.client:transact(entries, increment, { once = "order-1" }))
      assert.equal(1, t:stored(name).n)
    end
    assert.is_nil(t:stored(1)._occ)
  end)
end)

describe("the once keys of 0.1.0 and 0.2.0", function()
  -- What their `update` sends.
  local function old_update(t, key, receipts)
    local push = { ["_occ.once"] = { ["$each"] = { key }, ["$slice"] = -receipts } }
    local change = { ["$inc"] = { n = 1, version = 1 }, ["$push"] = push }
    local statement = { q = { _id = 1, ["_occ.once"] = { ["$ne"] = key } }, u = change }
    return t:command("update", t.name, "updates", { statement }).n == 1
  end

  it("still count, with any fingerprint or entries, and move to the archive", function()
    local t, keys = db.open { uri = QUICK }, {}
    for i = 1, 300 do
      keys[i] = "old" .. i
    end
    t:put({ _id = 1, n = 0, version = 1, _occ = { once = keys } }, { _id = 2, version = 1 })
    for _, others in ipairs { 0, 2 * FULL } do
      fill(t.coll, "k", others)
      for _, key in ipairs { "old1", "old290", "old300" } do
        for _, call in pairs(calls) do
          assert.is_true(is_replayed(call, t.coll, key, "any"))
        end
        assert(t.client:transact({ { t.coll, 1 }, { t.coll, 2 } }, error, { once = key }))
      end
    end
    assert.is_true(#t:stored(1)._occ.once <= FULL)
  end)

  it("can be written beside new ones, which their trimming does not touch", function()
    local t = open()
    for i = 1, FULL + 8 do
      assert.is_false(is_replayed(calls.modify, t.coll, "new" .. i))
      assert.is_false(old_update(t, "new" .. i, 4))
      assert.is_true(old_update(t, "old" .. i, 4))
      assert.is_true(is_replayed(calls.update, t.coll, "old" .. i))
    end
    for i = 1, FULL + 8 do
      assert.is_true(is_replayed(calls.update, t.coll, "new" .. i))
    end
    assert.equal(2 * (FULL + 8), t:stored(1).n)
  end)
end)
