-- Calls on one collection that wait at the same time share commands.
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local occ = require "mongo_occ"
local scope = require "spec.support.scope"
local servers = require "spec.support.servers"
local support = require "spec.many.support"
local waiting = require "spec.many.together"

local column, increment = support.column, support.increment
local together, kinds = waiting.run, waiting.kinds

local INC = { ["$inc"] = { n = 1 } }

local function open(client, server)
  local t = waiting.open { server = server, client = client }
  support.seed(t, 40)
  return t
end

describe("waiting calls", function()
  it("read by _id in one command, each its own document", function()
    local t = open()
    local results, names = together(t, 20, function(i)
      return t.coll:get(i % 10 + 1)
    end)
    assert.same({ "find" }, names)
    for i, result in ipairs(results) do
      assert.same({ _id = i % 10 + 1, n = 0, version = 1 }, result[1])
    end
  end)

  it("share commands across scopes, and get only their own scope's documents", function()
    local t = open()
    assert(t:rival():update_many(occ.ALL, { { ["$set"] = { tenant = "$_id" } } }))
    local function each(call)
      return together(t, 20, function(i)
        return call(t.coll:scoped("tenant", i), i)
      end)
    end
    local results, names = each(function(mine, i)
      return mine:get(i % 2 == 0 and i or i + 1)
    end)
    assert.same({ "find" }, names)
    for i, kind in ipairs(kinds(results)) do
      assert.equal(i % 2 == 0 and "ok" or "not_found", kind)
    end
    local docs = assert(t.coll:get_many(support.range(20)))
    t.proxy:take_names()
    names = select(
      2,
      each(function(mine, i)
        return assert(mine:modify(i, increment, { from = docs[i] }))
      end)
    )
    assert.same({ "update" }, names)
    assert.equal(20, #t:all { n = 1 })
  end)

  it("write in one command, with an outcome each", function()
    local t = open()
    t:remove(3)
    local results, names = together(t, 4, function(i)
      return t.coll:update_if(i, i == 2 and 7 or 1, INC)
    end)
    assert.same({ "ok", "conflict", "not_found", "ok" }, kinds(results))
    assert.equal("update find", table.concat(names, " "):sub(1, 11))
    assert.same({ 1, 0, 1 }, column(t:all { _id = { ["$lte"] = 4 } }, "n"))
  end)

  it("insert in one command, and only a repeated _id fails", function()
    local t = open()
    local results, names = together(t, 3, function(i)
      return t.coll:insert { _id = 39 + i }
    end)
    assert.same({ { "exists", "ok", "ok" }, { "insert" } }, { kinds(results), names })
  end)

  it("do not share with batch = false, though a batch still does", function()
    local t = open { batch = false }
    local _, names = together(t, 3, function(i)
      return t.coll:get(i)
    end)
    assert.same({ "find", "find", "find" }, names)
    assert(t.coll:save_many(support.edited(t.coll, { 1, 2, 3 })))
    assert.same({ "find", "update" }, t.proxy:take_names())
  end)

  it("do not share a write that lacks the shard key", function()
    local t = open()
    local coll = t.client:collection(t.name, { shard_key = "realm" })
    local docs = assert(coll:get_many { 1, 2 })
    t.proxy:take_names()
    local results, names = together(t, 4, function(i)
      if not docs[i] then
        return coll:update_if(i, 1, INC)
      end
      increment(docs[i])
      return coll:save(docs[i])
    end)
    assert.same({ "ok", "ok", "ok", "ok" }, kinds(results))
    assert.same({ "update", "update", "update" }, names)
  end)

  it("do not share between collections", function()
    local t = open()
    local other = t.client:collection(db.unique_name())
    assert(other:insert { _id = 1, n = 5 })
    t.proxy:take_names()
    local results = together(t, 4, function(i)
      return (i % 2 == 0 and other or t.coll):get(1)
    end)
    assert.same({ 0, 5, 0, 5 }, column(column(results, 1), "n"))
  end)

  it("keep their own deadlines, and one that ran out is not sent", function()
    local t = open()
    t.proxy:inject("hold_reply", { commands = { "ping" }, delay = 0.6 })
    local results = loop.run {
      function()
        return t.client:command { ping = 1 }
      end,
      function()
        return t.coll:update_if(1, 1, INC, { timeout = 0.1 })
      end,
      function()
        return t.coll:update_if(2, 1, INC)
      end,
    }
    assert.same({ "ok", "unavailable", "ok" }, kinds(results))
    assert.same({ 0, 1 }, { t:stored(1).n, t:stored(2).n })
  end)

  it("are not failed by a refused document", function()
    local t = open()
    t:update(2, { ["$set"] = { n = "text" } })
    local results = together(t, 3, function(i)
      return t.coll:update_if(i, 1, INC)
    end)
    assert.same({ "ok", "server", "ok" }, kinds(results))
  end)

  it("are not failed by documents that overflow one reply", function()
    local t = open()
    for id = 1, 3 do
      t:update(id, { ["$set"] = { text = ("x"):rep(7 * 1024 * 1024) } })
    end
    local results = together(t, 4, function(i)
      return t.coll:get(i)
    end)
    assert.same({ 1, 2, 3, 4 }, column(column(results, 1), "_id"))
  end)

  it("are not held for long by a locked document, and each lands once", function()
    local t = open { threads = 2 }
    local locker = t.other_client:collection(t.name)
    local gate = require("spec.support.proxy").start(t.server)
    local holder = db.connect(gate:uri(t.database), { host = loop.host })
    gate:inject("hold_request", { commands = { "commitTransaction" }, fraction = 1 })
    local finished = 0
    local tasks = {
      function()
        return holder:transact({ { holder:collection(t.name), 5 } }, increment, { timeout = 60 })
      end,
      function()
        while finished < 9 do
          loop.sleep(0.01)
        end
        gate:heal()
        gate:release()
      end,
    }
    for i = 1, 10 do
      tasks[#tasks + 1] = function()
        loop.wait_for_held(gate)
        local doc, message, failure = t.coll:modify(i, increment, { timeout = 30 })
        finished = finished + 1
        return doc, message, failure
      end
    end
    assert.equal(("ok"):rep(12), table.concat(kinds(loop.run(tasks))))
    local stored = assert(locker:get_many(support.range(10)))
    assert.same({ 1, 1, 1, 1, 2, 1, 1, 1, 1, 1 }, column(stored, "n"))
  end)

  it("each learn their own outcome after the shared reply is lost", function()
    local t = open()
    t.proxy:inject("cut_reply", { commands = { "update" } })
    local results = together(t, 3, function(i)
      return t.coll:update_if(i, i == 2 and 7 or 1, INC)
    end)
    assert.same({ "ok", "conflict", "ok" }, kinds(results))
    assert.same({ 1, 0, 1 }, column(t:all { _id = { ["$lte"] = 3 } }, "n"))
  end)

  it("do not wait for each other when both missed one document, and are repeated alone", function()
    local t = open()
    t.proxy:inject("cut_request", { commands = { "update" } })
    t:fail_command { failCommands = { "update" }, errorCode = 50 } -- As if it had met a lock.
    local results = together(t, 2, function()
      return t.coll:update_if(1, 7, INC)
    end)
    assert.same({ "conflict", "conflict" }, kinds(results))
  end)

  it("do not report an earlier refusal when a later repeat has landed unheard", function()
    local t = open()
    assert(t.coll:create_index({ name = 1 }, { unique = true, sparse = true }))
    t:update(3, { ["$set"] = { name = "taken" } })
    -- The updates: both calls, both again, the first (refused), the second, the first again.
    t.proxy:inject("cut_request", { commands = { "update" } })
    t:fail_command { failCommands = { "update" }, errorCode = 50 }
    t.proxy:inject("hold_reply", { commands = { "update" }, skip = 2 })
    t.proxy:inject("cut_reply", { commands = { "update" }, skip = 2 })
    local function free_the_name()
      loop.wait_until(function()
        return t.proxy:faults().hold_reply == 2 and t.proxy:held() > 0
      end)
      t:remove(3)
      t.proxy:release()
    end
    loop.host.spawn(free_the_name)
    local results = together(t, 2, function(i)
      return t.coll:update_if(i, 1, i == 1 and { ["$set"] = { name = "taken" } } or INC)
    end)
    -- On a busy machine the repeats can come in another order, and the refusal can stand.
    assert.same({ t:stored(1).name and "ok" or "duplicate_key", "ok" }, kinds(results))
  end)
end)

describe("a read", function()
  it("never joins one that was sent before it was called", function()
    local t = open { threads = 4 }
    t.proxy:inject("hold_reply", { commands = { "find" } })
    local results = loop.run {
      function()
        return t.coll:get(1)
      end,
      function()
        loop.wait_for_held(t.proxy)
        t:update(1, INC)
        local doc = t.coll:get(1)
        t.proxy:release()
        return doc
      end,
    }
    assert.equal(1, results[2][1].n)
  end)
end)

describe("get_many on a clustered collection", function()
  it("examines about as many documents as it returns, from the first call on", function()
    local t = db.open()
    t:command("create", t.name, "clusteredIndex", { key = { _id = 1 }, unique = true })
    support.seed(t, 2000)
    t:command("profile", 2)
    scope.defer(function()
      t:command("profile", 0)
    end)
    local ids = { 1, 200, 400, 600, 800, 1000, 1200, 1400, 1600, 2000 }
    for _ = 1, 2 do
      local docs = assert(t.coll:get_many(ids))
      assert.same({ _id = 200, n = 0, version = 1 }, docs[2])
      assert.same(ids, column(docs, "_id"))
    end
    local filter = { ns = t.database .. "." .. t.name, op = "query" }
    local reads = clock.wait_until("the profile", function()
      local found = t:command("find", "system.profile", "filter", filter).cursor.firstBatch
      return #found == 2 and found
    end)
    -- MongoDB 6.0 and 7.0 scan for any list of ids.
    if t:major_version() >= 8 then
      assert.is_true(reads[1].docsExamined + reads[2].docsExamined <= 4 * #ids)
    end
  end)
end)

describe("a large batch in an event loop", function()
  it("lets the loop run while it works", function()
    local t = db.open { client = { host = loop.host } }
    local ids, polls, seen = support.seed(t, 40), 0, {}
    loop.host.spawn(function()
      assert(t.coll:modify_many(ids, function(doc)
        seen[polls] = true
        clock.sleep(0.002)
        doc.at = occ.date_ms(0)
      end))
    end)
    while loop.host.poll() do
      polls = polls + 1
    end
    local slices = 0
    for _ in pairs(seen) do
      slices = slices + 1
    end
    assert.is_true(slices >= 10)
  end)
end)

support.on_one_runtime(describe, "through mongos,", function()
  it("waiting inserts each have a command of their own", function()
    local t = open({}, servers.shared_cluster())
    local results, names = together(t, 3, function(i)
      return t.coll:insert { _id = 39 + i }
    end)
    assert.same({ "exists", "ok", "ok" }, kinds(results))
    assert.same({ "insert", "insert", "insert" }, names)
  end)
end)
