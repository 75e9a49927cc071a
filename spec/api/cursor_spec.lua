local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local occ = require "mongo_occ"
local polling = require "mongo_occ.host.polling"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local COUNT = 30

local function open(options)
  local t, docs = db.open(options), {}
  for i = 1, COUNT do
    docs[i] = { _id = i }
  end
  t:command("insert", t.name, "documents", docs, "writeConcern", { w = "majority" })
  return t
end

local function in_threes(t)
  local pipeline = { { ["$sort"] = { _id = 1 } } }
  return occ.ordered("aggregate", t.name, "pipeline", pipeline, "cursor", { batchSize = 3 })
end

-- Lua 5.1 cannot yield in the iterator of a `for`.
local function each(cursor, visit)
  local doc = cursor()
  while doc do
    visit(doc)
    doc = cursor()
  end
end

-- How many documents it gives. They must come in order, with none left out.
local function walk(cursor, seen)
  seen = seen or 0
  each(cursor, function(doc)
    seen = seen + 1
    assert.equal(seen, doc._id)
  end)
  return seen
end

local function on_server(t, kind)
  local match = { ns = t.database .. "." .. t.name, type = kind }
  local pipeline = { { ["$currentOp"] = { idleCursors = true } }, { ["$match"] = match } }
  local cmd = occ.ordered("aggregate", 1, "pipeline", pipeline, "cursor", {})
  return #assert(t.other_client:command(cmd, { db = "admin" })).cursor.firstBatch
end

local function await_none(t, kind)
  clock.wait_until("the server to let go", function()
    return on_server(t, kind) == 0
  end)
end

local function await_held(t)
  clock.wait_until("the proxy to hold a message", function()
    return t.proxy:held() == 1
  end)
end

local function collect()
  collectgarbage()
  collectgarbage()
end

local function walk_side_by_side(uri, t)
  local client, tasks = db.connect(uri, { host = loop.host, threads = 4 }), {}
  for i = 1, 20 do
    tasks[i] = function()
      return walk(client:cursor(in_threes(t)))
    end
  end
  for _, results in ipairs(loop.run(tasks)) do
    assert.equal(COUNT, results[1])
  end
  assert.equal(0, on_server(t, "idleCursor"))
end

-- A filter that takes the server 10 s over the collection.
local SLOW = { ["$where"] = "sleep(333) || true" }

describe("client:cursor", function()
  it("reads any command's cursor", function()
    local t = open { server = servers.shared_standalone() }
    assert.equal(COUNT, walk(t.client:cursor(in_threes(t))))
    assert.equal(COUNT, walk(t.client:cursor(occ.ordered("find", t.name, "batchSize", 0))))
    assert.equal(0, walk(t.client:cursor({ find = t.name }, { db = "elsewhere" })))
    local indexes = occ.ordered("listIndexes", t.name, "cursor", { batchSize = 0 })
    assert.equal("_id_", t.client:cursor(indexes)().name)
  end)

  it("serves 20 coroutines at once", function()
    local t = open()
    walk_side_by_side(t.uri, t)
  end)

  it("gives each document once to coroutines that share it", function()
    local t, sum = open { client = { host = loop.host } }, 0
    local cursor = t.client:cursor(in_threes(t))
    local function add()
      each(cursor, function(doc)
        sum = sum + doc._id
        loop.sleep(0.001)
      end)
    end
    loop.run { add, add, add }
    assert.equal(COUNT * (COUNT + 1) / 2, sum)
  end)

  it("holds no thread while its reader is idle", function()
    local t = open { client = { threads = 1, timeout = 5 } }
    local first, second = t.client:cursor(in_threes(t)), t.client:cursor(in_threes(t))
    assert.same({ 1, 1 }, { first()._id, second()._id })
    assert(t.coll:get(1))
    assert.same({ COUNT, COUNT }, { walk(first, 1), walk(second, 1) })
  end)

  it("asks for few documents at a time where they are large", function()
    local t = open { proxy = true }
    local pad = { ["$set"] = { pad = { ["$range"] = { 0, 30000 } } } }
    local cmd = occ.ordered("aggregate", t.name, "pipeline", { pad }, "cursor", { batchSize = 0 })
    assert.equal(COUNT, walk(t.client:cursor(cmd)))
    assert.is_true(#t.proxy:take_names() > 10)
  end)

  it("raises at the right place when a batch that it fetched ahead is lost", function()
    local t = open { proxy = true }
    t.proxy:inject("cut_reply", { commands = { "getMore" }, skip = 1 })
    local cursor = t.client:cursor(occ.ordered("find", t.name, "batchSize", 0))
    assert.equal(1, cursor()._id)
    clock.wait_until("the next getMore", function()
      return t.proxy:faults().total == 1
    end)
    assert.has_error(cursor)
    await_none(t, "idleCursor")
  end)

  it("raises on failure", function()
    local t = open()
    for cmd, words in pairs {
      [{ ping = 1 }] = "returns no cursor",
      [{ find = t.name, limit = 1 }] = "occ.ordered",
      [occ.ordered("find", t.name, "filter", { ["$nope"] = 1 })] = "unknown top level operator",
    } do
      assert.error_matches(function()
        walk(t.client:cursor(cmd))
      end, words)
    end
  end)

  it("refuses a command that would write without advancing the version", function()
    local t, add = db.open(), { ["$inc"] = { n = 1 } }
    t:put { _id = 1, n = 0 }
    local ops = { occ.ordered("update", 0, "filter", {}, "updateMods", add) }
    local places = { { ns = t.database .. "." .. t.name } }
    for database, cmd in pairs {
      admin = occ.ordered("bulkWrite", 1, "ops", ops, "nsInfo", places),
      [t.database] = occ.ordered("findAndModify", t.name, "update", add),
    } do
      assert.error_matches(function()
        t.client:cursor(cmd, { db = database })()
      end, "without advancing the version")
    end
    assert.equal(0, t:stored(1).n)
  end)

  it("raises, and goes on raising, when the reply to a getMore is lost", function()
    local t = open { proxy = true }
    t.proxy:inject("cut_reply", { commands = { "getMore" }, skip = 1 })
    local cursor = t.client:cursor(in_threes(t))
    for id = 1, 6 do
      assert.equal(id, cursor()._id)
    end
    assert.has_error(cursor)
    assert.has_error(cursor)
    await_none(t, "idleCursor")
  end)

  it("starts again when its first reply is lost, and frees the cursor that that named", function()
    local t = open { proxy = true }
    t.proxy:inject("cut_reply", { commands = { "aggregate" } })
    assert.equal(COUNT, walk(t.client:cursor(in_threes(t))))
    await_none(t, "idleCursor")
  end)

  it("stops the server's work when it times out", function()
    local t = open()
    assert.error_matches(function()
      walk(t.client:cursor(occ.ordered("find", t.name, "filter", SLOW), { timeout = 0.5 }))
    end, "in time")
    local began = clock.now()
    await_none(t, "op")
    assert.is_true(clock.now() - began < 6)
  end)

  local endings = {
    ["it is closed"] = function(_, holder)
      holder.cursor:close()
      assert.is_nil(holder.cursor())
    end,
    ["it is collected"] = function(_, holder)
      holder.cursor = nil
      collect()
    end,
    ["its client is closed"] = function(t, holder)
      t.client:close()
      assert.error_matches(function()
        walk(holder.cursor, 1)
      end, "the client is closed")
    end,
  }
  for when, finish in pairs(endings) do
    it("frees the server's cursor when " .. when, function()
      local t = open()
      local holder = { cursor = t.client:cursor(in_threes(t)) }
      holder.cursor()
      assert.equal(1, on_server(t, "idleCursor"))
      finish(t, holder)
      await_none(t, "idleCursor")
    end)
  end

  if _VERSION >= "Lua 5.4" then
    it("frees the server's cursor when a loop breaks", function()
      local t = open()
      collectgarbage("stop")
      finally(function()
        collectgarbage("restart")
      end)
      for doc in t.client:cursor(in_threes(t)) do
        if doc._id == 2 then
          break
        end
      end
      await_none(t, "idleCursor")
    end)
  end

  -- With `hold_request`, the server opens the cursor only after its reader has gone.
  for _, fault in ipairs { "hold_reply", "hold_request" } do
    it("leaks nothing when its reader is killed during a " .. fault, function()
      local adapter = polling.new()
      -- A host that forgets its waiters, as one does that kills them.
      local function event()
        return { wait = coroutine.yield, wake = function() end }
      end
      local host = { event = event, watch = adapter.watch }
      local t = open { proxy = true, client = { host = host } }
      t.proxy:inject(fault, { commands = { "aggregate" } })
      coroutine.wrap(function()
        local cursor = t.client:cursor(in_threes(t))
        cursor()
      end)()
      await_held(t)
      collect()
      clock.wait_until("the session to be killed", function()
        return table.concat(t.proxy:take_names()):find("killSessions")
      end)
      t.proxy:release()
      await_none(t, "idleCursor")
    end)
  end

  support.on_one_runtime(it, "stays with one of several routers", function()
    local t = open { server = servers.shared_cluster() }
    local second = t.server:add_router()
    local hosts = t.server.mongos.address .. "," .. second.address
    walk_side_by_side(("mongodb://%s/%s?localThresholdMS=1000"):format(hosts, t.database), t)
  end)
end)

describe("client:command", function()
  it("serves getMore for a lone caller, and names client:cursor when that fails", function()
    local t = open()
    local id = occ.int64(assert(t.client:command(in_threes(t))).cursor.id)
    local more = occ.ordered("getMore", id, "collection", t.name)
    assert.equal(COUNT - 3, #assert(t.client:command(more)).cursor.nextBatch)
    assert.matches("client:cursor", select(2, t.client:command(more)))
  end)

  it("does not leave a count running that has timed out", function()
    local t = open()
    local count = occ.ordered("count", t.name, "query", SLOW)
    db.fails("unavailable", t.client:command(count, { timeout = 0.5 }))
    local began = clock.now()
    await_none(t, "op")
    assert.is_true(clock.now() - began < 6)
  end)
end)

describe("find", function()
  it("stops fetching once its caller has given up", function()
    local t, docs = db.open { proxy = true, client = { host = loop.host } }, {}
    for i = 1, 200 do
      docs[i] = { _id = i }
    end
    t:command("insert", t.name, "documents", docs, "writeConcern", { w = "majority" })
    t.proxy:inject("hold_reply", { commands = { "find" } })
    loop.run {
      function()
        db.fails("closed", t.coll:find())
      end,
      function()
        await_held(t)
        t.client:close()
      end,
    }
    t.proxy:release()
    await_none(t, "idleCursor")
    assert.not_matches("getMore", table.concat(t.proxy:take_names(), " "))
  end)
end)
