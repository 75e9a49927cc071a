-- An outage ends with its cause, and reaches no further than it must.
local child = require "spec.faults.support.child"
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local proxy = require "spec.support.proxy"
local scope = require "spec.support.scope"
local scratch = require "spec.support.scratch"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local column, edited, seed = support.column, support.edited, support.seed

local INC = { ["$inc"] = { n = 1 } }

-- Runs `call(1)` to `call(count)` side by side, and returns how each ended.
local function together(count, call)
  local tasks = {}
  for i = 1, count do
    tasks[i] = function()
      local _, _, failure = call(i)
      return failure and failure.kind or "ok"
    end
  end
  return column(loop.run(tasks), 1)
end

local function all(count, value)
  local list = {}
  for i = 1, count do
    list[i] = value
  end
  return list
end

local function freeze(node)
  node:freeze()
  scope.defer(function()
    node:thaw()
  end)
end

-- Slow reads leave the client with that many open connections.
local function warm_up(t, count)
  local slow = { failCommands = { "find" }, blockConnection = true, blockTimeMS = 200 }
  local switch_off = t:fail_command(slow, "alwaysOn")
  together(count, function()
    return assert(t.coll:find({}, { timeout = 15 }))
  end)
  switch_off()
end

describe("ten tables that were being saved when the server froze", function()
  for title, server in pairs {
    ["a standalone"] = servers.shared_standalone,
    ["a replica set"] = servers.shared_replica_set,
  } do
    it("all save after the thaw, once each, on " .. title, function()
      local t = db.open { server = server(), client = { host = loop.host } }
      local docs = edited(t.coll, seed(t, 10))
      local function save_all(timeout)
        return together(10, function(i)
          return t.coll:save(docs[i], { timeout = timeout })
        end)
      end
      warm_up(t, 10)
      freeze(t.server)
      assert.same(all(10, "unknown"), save_all(0.3))
      clock.sleep(0.3)
      t.server:thaw()
      assert.same(all(10, "ok"), save_all(15))
      assert.same(all(10, 1), column(t:all(), "n"))
      assert.same(all(10, 2), column(t:all(), "version"))
    end)
  end
end)

describe("a client of a frozen server", function()
  local function threads()
    return tonumber(scratch.read("/proc/self/status"):match("Threads:%s*(%d+)"))
  end

  it("has a bounded number of threads, however many calls it gives up #counts", function()
    local client = { host = loop.host, threads = 2 }
    local t = db.open { server = servers.shared_standalone(), client = client }
    seed(t, 1)
    warm_up(t, 2)
    local before = threads()
    freeze(t.server)
    for _ = 1, 50 do
      local kinds = together(4, function()
        return t.coll:get(1, { timeout = 0.02 })
      end)
      assert.same(all(4, "unavailable"), kinds)
    end
    assert.is_true(threads() - before <= 32, threads() - before .. " more threads")
    t.server:thaw()
    assert(t.coll:get(1))
  end)
end)

support.on_one_runtime(describe, "when the primary of three freezes,", function()
  local set

  setup(function()
    set = servers.partitioned_set { record = false }
  end)

  for _, timeout in ipairs { 0.2, 60 } do
    it(("calls with a timeout of %g succeed within 5 s of a recovery"):format(timeout), function()
      set:heal()
      local t = db.open { server = set, client = { host = loop.host, threads = 4 } }
      seed(t, 1)
      warm_up(t, 4)
      local old, healed, recovered = set:primary(), nil, nil
      freeze(old)
      local function call()
        if t.coll:insert({}, { timeout = timeout }) and old.frozen then
          recovered = true
        end
      end
      -- An election is not enough: the secondary can go on waiting for the frozen node for 30 s,
      -- and no client's write has a majority meanwhile.
      local function has_recovered()
        local majority = { w = "majority", wtimeout = 200 }
        for _, node in ipairs(set:others(old)) do
          local reply = node:admin("appendOplogNote", 1, "data", {}, "writeConcern", majority)
          if reply and not reply.writeConcernError then
            return true
          end
        end
      end
      loop.run {
        function()
          local limit = clock.now() + 60
          while not recovered and clock.now() < limit do
            loop.host.spawn(call)
            loop.sleep(0.05)
            if not healed and has_recovered() then
              healed, limit = true, clock.now() + 5
            end
          end
          old:thaw()
          t.client:close()
        end,
      }
      assert(recovered, healed and "no call succeeded" or "the set did not recover")
    end)
  end
end)

describe("when a killed process has left a transaction open on a document,", function()
  local HOLDER = [[
    local uri, name = ...
    local client = assert(require("mongo_occ").connect(uri))
    client:transact({ { client:collection(name), 1 } }, function(doc) doc.n = 100 end)
  ]]

  local function operations(t, filter)
    local stages = { { ["$currentOp"] = {} }, { ["$match"] = filter } }
    local reply = assert(t.server:admin("aggregate", 1, "pipeline", stages, "cursor", {}))
    return reply.cursor.firstBatch
  end

  local t, end_transaction

  before_each(function()
    t = db.open { client = { host = loop.host, threads = 6 } }
    seed(t, 2)
    local relay, app_name = proxy.start(t.server), db.unique_name()
    relay:inject("hold_request", { commands = { "commitTransaction" } })
    local holder = child.start(HOLDER, relay:uri(t.database, { appName = app_name }), t.name)
    clock.wait_until("the commit", function()
      return relay:held() == 1
    end)
    holder:kill()
    local session = operations(t, { appName = app_name, transaction = { ["$exists"] = true } })[1]
    function end_transaction()
      assert(t.server:admin("killSessions", { { id = session.lsid.id } }))
    end
    scope.defer(end_transaction)
  end)

  it("only calls on that document suffer", function()
    together(4, function()
      for _ = 1, 4 do
        local doc = t.coll:get(1, { timeout = 1 })
        if doc then
          support.increment(doc)
          assert.is_nil((t.coll:save(doc, { timeout = 0.2 })))
        end
      end
    end)
    assert(t:rival():update_if(2, 1, INC, { timeout = 3 }))
    assert(t.coll:get(2, { timeout = 3 }))
    assert(t.coll:update_if(2, 2, INC, { timeout = 3 }))
  end)

  it("the server drops a write that its caller has given up", function()
    local opts, docs = { timeout = 0.5 }, edited(t.coll, { 1, 2 })
    local writes = {
      { t.coll.update_if, 1, 1, INC, opts },
      { t.coll.replace_if, 1, 1, { n = 1 }, opts },
      { t.coll.find_and_modify_if, 1, 1, INC, opts },
      { t.coll.delete_if, 1, 1, opts },
      { t.coll.save, edited(t.coll, { 1 })[1], opts },
      { t.coll.save_many, docs, opts },
    }
    local kinds = together(#writes, function(i)
      return writes[i][1](t.coll, (table.unpack or unpack)(writes[i], 2))
    end)
    assert.not_matches("ok", table.concat(kinds, " "))
    clock.wait_until("the server to drop the writes", function()
      local left = operations(t, { appName = t.app_name, ns = { ["$regex"] = "^test" } })
      return #left == 0, #left .. " still run"
    end, 3)
    end_transaction()
    assert.equal(2, assert(t:rival():update_if(1, 1, INC)))
  end)
end)

support.on_one_runtime(describe, "a former primary that broke a call's connection", function()
  it("is found within 5 s when it takes over from one that has gone silent", function()
    local set = servers.partitioned_set { record = false }
    local t = db.open { server = set, client = { host = loop.host } }
    seed(t, 1)
    local first = set:primary()
    first.proxy:inject("hold_reply", { commands = { "find" } })
    db.fails("unavailable", t.coll:get(1, { timeout = 0.3 }))
    local second = set:replace(first)
    assert(t.coll:insert {})
    first.proxy:refuse(0.2)
    clock.sleep(0.3)

    set:silence(second)
    set:step_up { first }
    assert(t.coll:insert({}, { timeout = 5 }))
  end)
end)
