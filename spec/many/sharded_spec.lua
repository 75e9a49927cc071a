local clock = require "spec.support.clock"
local db = require "spec.support.db"
local occ = require "mongo_occ"
local polling = require "mongo_occ.host.polling"
local servers = require "spec.support.servers"
local support = require "spec.many.support"
local together = require "spec.many.together"

local column, edited, kinds = support.column, support.edited, support.kinds

local BUMP = { ["$inc"] = { n = 100, version = 1 } }
local NOTHING = { returning = false }

support.on_one_runtime(describe, "on a sharded cluster", function()
  local cluster

  setup(function()
    cluster = servers.cluster()
  end)

  -- Sharding is slow, so the specs share a collection for each key. Ids 1 to 4 are on one shard.
  local sharded = {}
  local function open(field, collection)
    local t = db.open { server = cluster, proxy = true, client = { timeout = 60 } }
    if not sharded[field] then
      cluster:shard(t.database .. "." .. t.name, { [field] = 1 }, { [field] = 5 })
      sharded[field] = t.name
    end
    t.name = sharded[field]
    t.coll = t.client:collection(t.name, collection)
    t:command("delete", t.name, "deletes", { { q = {}, limit = 0 } })
    return t,
      support.seed(t, 8, function(i)
        return { _id = i, realm = i, n = 0, version = 1 }
      end)
  end

  for _, case in ipairs {
    { "by _id", "_id", {}, batches = true },
    { "by realm, with shard_key", "realm", { shard_key = "realm" }, batches = true },
    { "by realm, without shard_key", "realm", {} },
    {
      "by realm, guarding documents",
      "realm",
      { shard_key = "realm", guard = "document" },
      batches = true,
    },
    { "by realm, guarding documents without shard_key", "realm", { guard = "document" } },
  } do
    describe(case[1], function()
      it("save_many is exact, and brings nothing back", function()
        local t, ids = open(case[2], case[3])
        local docs = edited(t.coll, ids)
        t:update(2, BUMP)
        t:update(6, BUMP)
        t:remove(3)
        t:remove(7)
        t.proxy:take_names()
        local outcomes = kinds(t.coll:save_many(docs))
        local half = { false, "conflict", "not_found", false }
        assert.same(
          { half, half },
          { { table.unpack(outcomes, 1, 4) }, { table.unpack(outcomes, 5) } }
        )
        if case.batches then
          assert.same({ "update", "find", "find" }, t.proxy:take_names())
        end
        assert.same({ 1, 2, 4, 5, 6, 8 }, column(t:all(), "_id"))
        assert.same({ 1, 100, 1, 1, 100, 1 }, column(t:all(), "n"))
      end)

      it("updates that return nothing each land once, and make no document", function()
        local t = open(case[2], case[3])
        if case[2] ~= "_id" and t:major_version() < 8 then
          return db.fails("server", t.coll:update(1, { ["$inc"] = { n = 1 } }, NOTHING))
        end
        t:remove(3)
        local lone = t.coll
        t = together.open { server = cluster, client = { timeout = 60 } }
        local coll = t.client:collection(lone.name, case[3])
        local results = together.run(t, 16, function(i)
          return coll:update(i % 8 + 1, { ["$inc"] = { n = 1 } }, NOTHING)
        end)
        for i, kind in ipairs(together.kinds(results)) do
          assert.equal(i % 8 == 2 and "not_found" or "ok", kind)
        end
        local stored = assert(lone:find(occ.ALL))
        assert.same({ 2, 2, 2, 2, 2, 2, 2 }, column(stored, "n"))
        assert.same({ 3, 3, 3, 3, 3, 3, 3 }, column(stored, "version"))
      end)

      it("save and save_many see a change that leaves the version alone", function()
        local t = open(case[2], case[3])
        t:update(1, { ["$set"] = { bag = { { n = 0 }, { n = 0 } } } })
        local docs = edited(t.coll, { 1, 2, 6, 7 })
        docs[1].bag[1].n, docs[1].bag[2].n = 1, 1
        t:update(2, { ["$inc"] = { n = 100 } })
        t:update(6, { ["$set"] = { n = { 0 } } })
        assert.same({ false, "conflict", "conflict", false }, (kinds(t.coll:save_many(docs))))
        db.fails("conflict", t.coll:save(docs[2]))
        assert.same({ 1, 100, 0, 0, 0, { 0 }, 1, 0 }, column(t:all(), "n"))
      end)

      it("modify_many retries, creates and deletes", function()
        local t = open(case[2], case[3])
        assert(t.coll:modify_many({ 1, 5, 8, 9, 10 }, function(doc, attempt)
          if doc._id == 5 and attempt == 1 then
            t:update(5, BUMP)
          end
          doc.n = doc.n + 1
          return doc._id ~= 8 or occ.DELETE
        end, { create = { realm = 1, n = 0 } }))
        assert.same({ 1, 0, 0, 0, 101, 0, 0, 1, 1 }, column(t:all(), "n"))
      end)

      it("transact spans the shards, and guards what it only read", function()
        local t = open(case[2], case[3])
        local entries = { { t.coll, 1 }, { t.coll, 8 }, { t.coll, 7 } }
        assert(t.client:transact(entries, function(from, to, price)
          if price.n == 0 then
            t:update(7, BUMP)
          end
          from.n, to.n = from.n - price.n, to.n + price.n
        end))
        assert.same({ -100, 0, 0, 0, 0, 0, 100, 100 }, column(t:all(), "n"))
        assert.equal(2, t:stored(7).version)
      end)
    end)
  end

  it("keeps scopes apart whose documents have one _id on two shards", function()
    local t = open("realm", { shard_key = "realm" })
    t:put { _id = 1, realm = 9, n = 0, version = 1 }
    for _, realm in ipairs { 1, 9 } do
      local mine = t.coll:scoped("realm", realm)
      assert.same({ realm, false }, column(assert(mine:get_many { 1, 2 }), "realm"))
      assert.equal(1, assert(mine:modify(1, support.increment)).n)
      assert.equal(2, assert(mine:update(1, { ["$inc"] = { n = 1 } })).n)
      assert.equal(1, mine:count())
    end
  end)

  it("moves a document whose shard key changes in a batch", function()
    local t = open("realm", { shard_key = "realm" })
    local docs = edited(t.coll, { 1, 2, 3 })
    docs[1].realm, docs[2].realm = 9, 4
    assert(t.coll:save_many(docs))
    assert.same(docs, t:all { n = 1 })
  end)

  for title, collection in pairs { with = { shard_key = "realm" }, without = {} } do
    it("repeats no update on a document that has moved, " .. title .. " shard_key", function()
      local t = open("realm", collection)
      if t:major_version() < 8 then
        return pending("it needs MongoDB 8.0")
      end
      local loop, done = polling.new(), nil
      local coll = db.connect(t.uri, { host = loop, timeout = 60 }):collection(t.name, collection)
      t.proxy:inject("hold_reply", { commands = { "update", "findAndModify" } })
      loop.spawn(function()
        done = coll:update(1, { ["$inc"] = { n = 1 } }, NOTHING)
      end)
      clock.wait_until("the update's reply", function()
        loop:poll()
        return t.proxy:held() > 0
      end)
      assert(t:rival():update(occ.where("_id", 1, "realm", 1), { ["$set"] = { realm = 9 } }))
      clock.wait_until("its repeat", function()
        return not loop:poll()
      end)
      assert.same({ true, 1, 9 }, { done, t:stored(1).n, t:stored(1).realm })
    end)
  end

  it("never takes a refused change of the shard key for a conflict", function()
    local t = open("realm")
    local docs = edited(t.coll, { 1, 2 })
    docs[1].realm = 9
    local saved, _, failure = t.coll:save_many(docs) -- Older servers refuse it.
    assert.equal(not saved and "server", not saved and failure.items[1].kind)
    assert.same({ saved and 9 or 1, 1 }, { t:stored(1).realm, t:stored(2).n })
  end)

  it("refuses at once a transaction that spans shards and creates a collection", function()
    local t = open("_id")
    local fresh = t.client:collection(db.unique_name())
    local entries = { { t.coll, 1 }, { t.coll, 8 }, { fresh, 1, create = {} } }
    assert.equal(263, db.fails("server", t.client:transact(entries, support.increment)).code)
    assert.equal(0, t:stored(1).n)
  end)

  it("keeps timestamps, given the shard key", function()
    local t = open("realm", { shard_key = "realm", version = { type = "timestamp", field = "ts" } })
    assert(t.coll:insert { _id = 9, realm = 9, n = 0 })
    db.fails("exists", t.coll:insert { _id = 9, realm = 9 })
    local docs = assert(t.coll:modify_many({ 1, 9 }, support.increment))
    assert.same(t:all { n = 1 }, docs)
    assert.is_true(docs[2].ts.t > 0)
  end)

  it("inserts with a timestamp without the shard key, alone and in a transaction", function()
    local t = open("realm", { version = { type = "timestamp", field = "ts" } })
    local alone = assert(t.coll:insert { _id = 9, realm = 9 })
    db.fails("exists", t.coll:insert { _id = 9, realm = 9 })
    local docs =
      assert(t.client:transact({ { t.coll, 10, create = { realm = 1 } } }, function() end))
    assert.same({ t:stored(9), t:stored(10) }, { alone, docs[1] })
  end)

  it("does not take a later write's timestamp for an insert's", function()
    local settings = { shard_key = "realm", version = { type = "timestamp", field = "ts" } }
    local t = open("realm", settings)
    local loop = polling.new()
    local coll, doc = db.connect(t.uri, { host = loop }):collection(t.name, settings), nil
    t.proxy:inject("hold_request", { commands = { "find" } })
    loop.spawn(function()
      doc = assert(coll:insert { _id = 9, realm = 9, n = 0 })
    end)
    clock.wait_until("the read", function()
      return loop.poll() and t.proxy:held() == 1
    end)
    assert(t:rival(settings):modify(9, support.increment))
    t.proxy:release()
    clock.wait_until("the insert", function()
      return not loop.poll()
    end)
    doc.n = 100
    db.fails("conflict", coll:save(doc))
  end)

  it("does not hurry a second copy of a slow update because another waits behind it", function()
    local t, loop = open("realm", {}), polling.new()
    if t:major_version() < 8 then
      pending("it needs MongoDB 8.0")
    end
    local coll = db.connect(t.uri, { host = loop }):collection(t.name)
    local function add()
      assert(coll:update(1, { ["$inc"] = { n = 1 } }))
    end
    t.proxy:inject("hold_reply", { commands = { "findAndModify" } })
    t.proxy:take_names()
    loop.spawn(add)
    clock.wait_until("the first reply", function()
      return loop.poll() and t.proxy:held() == 1
    end)
    clock.sleep(0.2)
    loop.spawn(add)
    clock.sleep(0.6)
    assert.same({ "findAndModify" }, t.proxy:take_names())
    t.proxy:release()
    clock.wait_until("both updates", function()
      return not loop.poll()
    end)
    assert.equal(2, t:stored(1).n)
  end)
end)
