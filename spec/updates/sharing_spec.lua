-- `update` with `returning = false`. Calls that wait together share a command, and each gets what
-- it would alone.
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local many = require "spec.many.support"
local occ = require "mongo_occ"
local proxy = require "spec.support.proxy"
local servers = require "spec.support.servers"
local support = require "spec.updates.support"
local together = require "spec.many.together"

local ADD, NOTHING, column, kinds = support.ADD, { returning = false }, many.column, together.kinds

local function open(options)
  local t = together.open(options or {})
  many.seed(t, 4)
  return t
end

-- Adds one to each of these documents at once. Returns the calls' outcomes, and the commands.
local function add_to(t, ids)
  local results, names = together.run(t, #ids, function(i)
    return t.coll:update(ids[i], ADD, NOTHING)
  end)
  return kinds(results), names
end

describe("update with returning = false", function()
  support.each_way(function(title, open_typed, add)
    it("returns true, and advances the version: " .. title, function()
      local t = open_typed { random_start = true }
      t:put { _id = 1, n = 0 }
      local seen = {}
      for n = 1, 3 do
        assert.same({ true }, { t.coll:update(1, add, NOTHING) })
        local doc = assert(t.coll:get(1))
        assert.same({ n }, { doc.n, seen[t.coll:etag(doc)] })
        seen[t.coll:etag(doc)] = true
      end
      db.fails("not_found", t.coll:update(2, add, NOTHING))

      local opts = { returning = false, create = { n = 10 }, once = "first" }
      assert.same({ true, { created = true, replayed = false } }, { t.coll:update(2, add, opts) })
      assert.same({ true, { created = false, replayed = true } }, { t.coll:update(2, add, opts) })
      assert.equal(11, t:stored(2).n)
    end)
  end)

  it("is only for update", function()
    local t = db.open()
    assert.error_matches(function()
      t.coll:update_first(occ.ALL, ADD, NOTHING)
    end, "returning")
    assert.error_matches(function()
      t.coll:update(1, ADD, { returning = true })
    end, 'one of "before", "after", or false')
  end)

  it("keeps to a where key's conditions, and refuses two matches", function()
    local t = open()
    assert.is_true(t.coll:update(occ.where("_id", 1, "n", 0), ADD, NOTHING))
    db.fails("not_found", t.coll:update(occ.where("_id", 1, "n", 0), ADD, NOTHING))
    assert.is_true(t.coll:update(occ.where("n", 1), ADD, NOTHING))
    db.fails("invalid", t.coll:update(occ.where("n", 0), ADD, NOTHING))
    assert.same({ 2, 0, 0, 0 }, column(t:all(), "n"))
  end)
end)

for _, kind in ipairs { "replica_set", "standalone" } do
  describe("waiting updates on a " .. kind, function()
    local function open_here(collection)
      return open { server = servers["shared_" .. kind](), collection = collection }
    end

    it("share one command, also for one document", function()
      local t = open_here()
      local outcomes, names = add_to(t, { 1, 2, 1, 1, 3 })
      assert.same({ { "ok", "ok", "ok", "ok", "ok" }, { "update" } }, { outcomes, names })
      assert.same({ 3, 1, 1, 0 }, column(t:all(), "n"))
      assert.same({ 4, 2, 2, 1 }, column(t:all(), "version"))
    end)

    it("are not failed by their neighbours", function()
      local t = open_here()
      t:put({ _id = 5, n = "text", version = 1 }, { _id = 6, n = 0, version = { 1 } })
      t:put({ _id = 7, n = 0 }, { _id = 8, n = 1, version = 1, seat = "a" })
      t:put { _id = 9, n = 0, version = 1, seat = "a" }
      local unique = { unique = true, partialFilterExpression = { seat = "a" } }
      assert(t:rival():create_index({ n = 1 }, unique))
      t:command("collMod", t.name, "validator", { n = { ["$ne"] = 3 } })
      local outcomes = add_to(t, { 1, 5, 6, 7, 9, 99, 2, 1, 1 })
      local ones = { outcomes[1], table.remove(outcomes), table.remove(outcomes) }
      table.sort(ones)
      assert.same({ "ok", "ok", "server" }, ones)
      table.remove(outcomes, 1)
      assert.same({ "server", "invalid", "ok", "duplicate_key", "not_found", "ok" }, outcomes)
      assert.same({ 2, 1, 0, 0, "text", 0, 1, 1, 0 }, column(t:all(), "n"))
    end)

    it("create a document once", function()
      local t = open_here()
      local results = together.run(t, 3, function()
        return t.coll:update(9, ADD, { returning = false, create = { n = 10 } })
      end)
      local creators = 0
      for _, result in ipairs(results) do
        creators = creators + (assert(result[1]) and result[2].created and 1 or 0)
      end
      assert.same({ 1, 13 }, { creators, t:stored(9).n })
    end)

    it("apply a once key once", function()
      local t = open_here()
      local results = together.run(t, 6, function(i)
        return t.coll:update(1, ADD, { returning = false, once = "order " .. i % 2 })
      end)
      local replays = 0
      for _, result in ipairs(results) do
        replays = replays + (assert(result[1]) and result[2].replayed and 1 or 0)
      end
      assert.same({ 4, 2 }, { replays, t:stored(1).n })
    end)

    it("keep to their scopes and types", function()
      local t = open_here { types = { at = "date" } }
      assert(t:rival():update_many(occ.ALL, { { ["$set"] = { tenant = "$_id" } } }))
      local results = together.run(t, 3, function(i)
        local stamp = { ["$set"] = { at = "2024-01-31" } }
        return t.coll:scoped("tenant", i):update(i == 2 and 1 or i, stamp, NOTHING)
      end)
      assert.same({ "ok", "not_found", "ok" }, kinds(results))
      assert.same({ 1, 3 }, column(t:all { at = occ.date("2024-01-31") }, "_id"))
      assert.same({ 3, 2, 3, 2 }, column(t:all(), "version"))
    end)

    it("reach a holder's table after its unsaved play", function()
      local t = open_here()
      local lease = assert(t:rival():acquire(1, { save_every = false }))
      lease.doc.n = 100
      local results = together.run(t, 5, function(i)
        local change = i == 5 and support.FORMS["a pipeline"] or ADD
        return t.coll:update(i == 4 and 2 or 1, change, NOTHING)
      end)
      assert.same({ "ok", "ok", "ok", "ok", "leased" }, kinds(results))
      assert(lease:release())
      assert.same({ 103, 1, 0, 0 }, column(t:all(), "n"))
    end)
  end)
end

describe("waiting updates", function()
  for _, type in ipairs { "timestamp", "date", "uuid" } do
    it("of one document all land, with a " .. type, function()
      local t = together.open { collection = { version = { type = type } } }
      t:put { _id = 1, n = 0 }
      local outcomes, names = add_to(t, { 1, 1, 1, 1 })
      assert.same({ { "ok", "ok", "ok", "ok" }, 4 }, { outcomes, t:stored(1).n })
      -- Updates of one millisecond cannot all have it as their date.
      assert.is_true(type == "date" or #names == 1)
    end)
  end

  for _, fault in ipairs { "cut_request", "cut_reply", "late_request" } do
    it("each land once after a " .. fault, function()
      local t = open()
      t.proxy:inject(fault, { commands = { "update" } })
      assert.same({ "ok", "not_found", "ok", "ok" }, (add_to(t, { 1, 9, 1, 2 })))
      many.seed(t, 1, function()
        return { _id = 9, n = 0, version = 1 }
      end)
      t.proxy:release()
      assert.is_true(t.coll:update(3, ADD, NOTHING))
      assert.same({ 2, 1, 1, 0, 0 }, column(t:all(), "n"))
      assert.equal(1, t.proxy:faults()[fault])
    end)
  end

  it("are unknown when a standalone's reply is lost, unless they have receipts", function()
    for receipts, outcome in pairs { [0] = "unknown", [4] = "ok" } do
      local t = open { server = servers.shared_standalone(), collection = { receipts = receipts } }
      t.proxy:inject("cut_reply", { commands = { "update" } })
      assert.same({ outcome, outcome, outcome }, (add_to(t, { 1, 1, 2 })))
      assert.same({ 2, 1, 0, 0 }, column(t:all(), "n"))
    end
  end)

  it("are not held by a locked document, and those before it are not applied again", function()
    local t = open()
    local gate = proxy.start(t.server)
    local locker = db.connect(gate:uri(t.database), { host = loop.host })
    gate:inject("hold_request", { commands = { "commitTransaction" }, fraction = 1 })
    loop.host.spawn(function()
      assert(locker:transact({ { locker:collection(t.name), 2 } }, many.increment))
    end)
    local ids, finished = { 1, 1, 3, 2 }, 0
    local results = together.run(t, 4, function(i)
      loop.wait_for_held(gate)
      loop.wait_until(function() -- The locked one is last, since the one thread then waits for it.
        return t.client:stats().queued >= i - 1
      end)
      local done, message, failure = t.coll:update(ids[i], ADD, NOTHING)
      finished = finished + 1
      if finished == 3 then
        gate:heal()
        gate:release()
      end
      return done, message, failure
    end)
    assert.same({ "ok", "ok", "ok", "ok" }, kinds(results))
    assert.same({ 2, 2, 1, 0 }, column(t:all(), "n"))
  end)

  it("go alone without retryable writes, which alone make a neighbour's lock harmless", function()
    local _, names = add_to(open { uri = { retryWrites = false } }, { 1, 2 })
    assert.same({ "update", "update" }, names)
  end)

  many.on_one_runtime(it, "go to one shard each through mongos, even without a ticket", function()
    for _, retries in ipairs { true, false } do
      local t = open { server = servers.shared_cluster(), uri = { retryWrites = retries } }
      local outcomes, names = add_to(t, { 1, 9 })
      assert.same({ "ok", "not_found" }, outcomes)
      assert.same({ "findAndModify", "findAndModify", "find" }, names)
    end
  end)
end)
