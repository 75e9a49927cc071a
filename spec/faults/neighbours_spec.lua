-- A write that shares a command gets what it would have got alone.
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local proxy = require "spec.support.proxy"
local scope = require "spec.support.scope"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local ADD = { ["$inc"] = { n = 1 } }

-- All at once, behind a command that holds the client's only thread. Returns each one's kind.
local function together(t, count, call)
  local kinds, tasks = {}, {}
  t:fail_command { failCommands = { "ping" }, blockConnection = true, blockTimeMS = 50 }
  tasks[1] = function()
    assert(t.client:command { ping = 1 })
  end
  for id = 1, count do
    tasks[id + 1] = function()
      local _, _, failure = call(id)
      kinds[id] = failure and failure.kind or "ok"
    end
  end
  loop.run(tasks)
  return kinds
end

local function locked_document(start_server)
  it("a locked document leaves nobody else unknown", function()
    local t = db.open { server = start_server(), client = { host = loop.host } }
    local ids = support.seed(t, 41)
    local docs, LOCKED = support.edited(t.coll, ids), 20
    local gate = proxy.start(t.server)
    local holder = db.connect(gate:uri(t.database), { host = loop.host })
    gate:inject("hold_request", { commands = { "commitTransaction" }, fraction = 1 })
    local failures, finished = {}, 0
    local tasks = {}
    for id, doc in ipairs(docs) do
      tasks[id] = function()
        loop.wait_for_held(gate)
        local _, message = t.coll:save(doc, { timeout = 1 })
        failures[#failures + 1] = id ~= LOCKED and message or nil
        finished = finished + 1
      end
    end
    tasks[#tasks + 1] = function()
      local entries = { { holder:collection(t.name), LOCKED } }
      assert(holder:transact(entries, support.increment, { timeout = 60 }))
    end
    tasks[#tasks + 1] = function()
      loop.wait_until(function()
        return finished == #docs
      end)
      gate:heal()
      gate:release()
    end
    loop.run(tasks)
    assert.equal("", table.concat(failures, "\n"))
    assert.equal(("1"):rep(#ids), table.concat(support.column(t:all(), "n")))
  end)
end

describe("on a replica set,", function()
  locked_document(servers.shared_replica_set)

  it("a command that meets a lock is asked about once, and the rest start afresh", function()
    local t = db.open { proxy = true, client = { host = loop.host, threads = 1 } }
    support.seed(t, 5)
    t.proxy:inject("hold_reply", { commands = { "ping" }, delay = 0.05 })
    local calls = {
      function()
        assert(t.client:command { ping = 1 })
      end,
    }
    for id = 1, 5 do
      calls[id + 1] = function()
        assert(t.coll:update_if(id, 1, ADD))
      end
    end
    t:fail_command { failCommands = { "update" }, errorCode = 50 }
    loop.run(calls)
    local repeats = {}
    for _, command in ipairs(t.proxy:take_commands()) do
      repeats[#repeats + 1] = command.name == "update" and tostring(command.is_copy or false) or nil
    end
    assert.equal("false true false false false false false", table.concat(repeats, " "))
    assert.equal("11111", table.concat(support.column(t:all(), "n")))
  end)
end)

support.on_one_runtime(describe, "through mongos,", function()
  locked_document(servers.shared_cluster)

  it("a slow server leaves no insert unknown, and each learns whether its _id is taken", function()
    local client = { host = loop.host, threads = 1 }
    local t = db.open { server = servers.shared_cluster(), client = client }
    support.seed(t, 2)
    local function slow_down(mode)
      local data =
        { failCommands = { "insert" }, failInternalCommands = true, appName = t.app_name }
      data.blockConnection, data.blockTimeMS = true, 800
      for _, shard in ipairs(t.server.shards) do
        assert(shard:admin("configureFailPoint", "failCommand", "mode", mode, "data", data))
      end
    end
    slow_down { times = 1 }
    scope.defer(function()
      slow_down("off")
    end)
    local kinds = together(t, 4, function(id)
      return t.coll:insert { _id = id }
    end)
    assert.same({ "exists", "exists", "ok", "ok" }, kinds)
  end)
end)

describe("on a standalone,", function()
  local function open()
    local client = { host = loop.host, threads = 1, timeout = 60 }
    return db.open { server = servers.shared_standalone(), client = client }
  end

  it("refusals that quote huge documents leave nobody else unknown", function()
    local t, huge, expected = open(), ("x"):rep(6 * 1024 * 1024), {}
    support.seed(t, 40)
    for id = 1, 40 do
      expected[id] = id % 6 == 0 and "server" or "ok"
      if id % 6 == 0 then
        t:update(id, { ["$set"] = { text = huge } })
      end
    end
    local schema = { properties = { text = { maxLength = 10 } } }
    t:command("collMod", t.name, "validator", { ["$jsonSchema"] = schema })
    local kinds = together(t, 40, function(id)
      return t.coll:update_if(id, 1, ADD)
    end)
    assert.same(expected, kinds)
    assert.equal(34, t:command("count", t.name, "query", { n = 1 }).n)
  end)

  it("misses raise no error on a server with bulkWrite, and make no collection", function()
    local t = open()
    local function errors()
      return t.server:admin("serverStatus", 1).asserts.user
    end
    local docs = support.edited(t.coll, support.seed(t, 50))
    t:command("drop", t.name)
    local before = errors()
    assert.equal("not_found", support.kinds(t.coll:save_many(docs))[50])
    if t:major_version() >= 8 then
      assert.is_true(errors() - before < #docs)
      assert.same(
        {},
        t:command("listCollections", 1, "filter", { name = t.name }).cursor.firstBatch
      )
    end
  end)
end)
