-- A transaction whose process has died does not keep its documents for long.
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local proxy = require "spec.support.proxy"
local scope = require "spec.support.scope"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local ADD = { ["$inc"] = { n = 1 } }

local VICTIM = [[
  local client = require("mongo_occ").connect(arg[1])
  client:transact({ { client:collection(arg[2]), 1 } }, function(doc) doc.n = 100 end)]]

-- A fixture whose document 1 is locked by a process that was killed before its commit.
local function lock_and_die(server, client)
  local t = db.open { server = server, client = client }
  support.seed(t, 1)
  local gate = proxy.start(t.server)
  gate:inject("hold_request", { commands = { "commitTransaction" }, fraction = 1 })
  local victim = process.lua_source(VICTIM, { gate:uri(t.database), t.name })
  clock.wait_until("the commit", function()
    return gate:held() > 0
  end)
  victim:kill()
  gate:stop()
  return t
end

-- The same for another program's transaction, which may idle for as long as it likes.
local function lock_as_another_program(t)
  support.seed(t, 1)
  local session = { id = occ.uuid() }
  local program = [[
    local socket, occ = require "socket", require "mongo_occ"
    local function int32(n)
      return string.pack("<i4", n)
    end
    local body = int32(0) .. "\0" .. occ.encode(occ.ordered(
      "update", arg[2], "updates", { { q = { _id = 1 }, u = { ["$set"] = { n = 100 } } } },
      "lsid", { id = occ.uuid(arg[3]) }, "txnNumber", occ.int64(1),
      "startTransaction", true, "autocommit", false, "$db", "test"))
    local connection = assert(socket.connect("127.0.0.1", arg[1]))
    connection:send(int32(16 + #body) .. int32(1) .. int32(0) .. int32(2013) .. body)
    assert(connection:receive(4))]]
  local port = t.server:primary().port
  process.lua_source(program, { tostring(port), t.name, tostring(session.id) }):finish()
  scope.defer(function()
    assert(t.server:admin("killSessions", { session }))
  end)
end

support.on_one_runtime(describe, "a process that is killed inside transact", function()
  it("frees its documents for every kind of write, and no other program's are touched", function()
    local notices = {}
    local function options()
      return {
        host = loop.host,
        threads = 1,
        timeout = 10,
        on_notice = function(notice)
          notices[notice.kind] = true
        end,
      }
    end
    local foreign = db.open { client = options() }
    lock_as_another_program(foreign)
    local cluster = servers.shared_cluster()
    local fixtures, tasks = {}, {}
    local function add(server, call)
      local t = lock_and_die(server, options())
      fixtures[#fixtures + 1] = t
      tasks[#tasks + 1] = function()
        assert(call(t))
      end
    end
    local function modify(t)
      return t.coll:modify(1, support.increment)
    end
    add(nil, modify)
    add(cluster, modify)
    add(nil, function(t)
      return t.client:transact({ { t.coll, 1 } }, support.increment)
    end)
    -- A live transaction over a slow network adds up as much idle time.
    local slow = db.open { proxy = true, client = options() }
    local docs = support.edited(slow.coll, support.seed(slow, 10))
    slow.proxy:inject("hold_request", { commands = { "update" }, fraction = 1, delay = 0.7 })
    tasks[#tasks + 1] = function()
      assert(slow.client:save_atomically(docs, { timeout = 13 }))
    end
    tasks[#tasks + 1] = function()
      db.fails("unknown", foreign.coll:update(1, ADD, { timeout = 6.5 }))
    end
    loop.run(tasks)
    for _, t in ipairs(fixtures) do
      assert.equal(1, t:stored(1).n)
    end
    assert.is_true(notices.transaction_ended)
  end)
end)

-- mongos runs such a write as a transaction of its own.
support.on_one_runtime(describe, "an update that lacks the shard key", function()
  local function open()
    local client = { host = loop.host }
    local t = db.open { server = servers.shared_cluster(), proxy = true, client = client }
    if t:major_version() < 8 then
      pending("it needs MongoDB 8.0")
    end
    t.server:shard(t.database .. "." .. t.name, { zone = 1 }, { zone = 2 })
    t:put { _id = 1, zone = 1, n = 0, version = 1 }
    return t
  end

  local function slow_commit(t, milliseconds, code)
    local function configure(mode, data)
      local shard = t.server.shards[1]
      assert(shard:admin("configureFailPoint", "failCommand", "mode", mode, "data", data))
    end
    scope.defer(function()
      configure("off", {})
    end)
    configure({ times = 1 }, {
      failCommands = { "commitTransaction" },
      failInternalCommands = true,
      blockConnection = true,
      blockTimeMS = milliseconds,
      errorCode = code,
      errorLabels = code and { "TransientTransactionError" },
    })
  end

  it("leaves no lock behind when its time runs out at the commit", function()
    local t = open()
    slow_commit(t, 1000)
    assert.is_nil((t.coll:update(1, ADD, { timeout = 0.3 })))
    clock.sleep(1)
    local update = { q = { _id = 1, zone = 1 }, u = ADD }
    t:command("update", t.name, "updates", { update }, "maxTimeMS", 5000)
  end)

  it("does not succeed where mongos's transaction was aborted at its commit", function()
    local t = open()
    -- mongos tries again, and by then the filter matches nothing.
    local soon = occ.date_ms(math.floor(clock.now() * 1000) + 400)
    slow_commit(t, 600, 251)
    db.fails("not_found", t.coll:update_first({ ["$expr"] = { ["$lt"] = { "$$NOW", soon } } }, ADD))
    assert.equal(0, t:stored(1).n)
  end)

  it("that is only slow is neither repeated nor killed", function()
    local t = open()
    slow_commit(t, 2600)
    assert.equal(1, assert(t.coll:update(1, ADD)).n)
    local names = table.concat(t.proxy:take_names(), " ")
    assert.matches("^findAndModify aggregate", names)
    assert.not_matches("killSessions", names)
  end)

  it("is not deadlocked by two copies that arrive together", function()
    local t = open()
    t.proxy:inject("hold_request", { commands = { "findAndModify" }, times = 2 })
    loop.run {
      function()
        assert.equal(1, assert(t.coll:update(1, ADD)).n)
      end,
      function()
        loop.wait_until(function()
          return t.proxy:held() == 2
        end)
        t.proxy:call("release")
      end,
    }
  end)
end)
