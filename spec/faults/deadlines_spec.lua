local calls = require "spec.faults.support.calls"
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local process = require "spec.support.process"
local scope = require "spec.support.scope"
local scratch = require "spec.support.scratch"
local servers = require "spec.support.servers"

local INC = { ["$inc"] = { n = 1 } }
local TIMEOUT = 0.4

local function increment(doc)
  doc.n = doc.n + 1
end

-- The results of a call, which must end within a second of its time-out.
local function in_time(coll, method, ...)
  local arguments, began = { ... }, clock.now()
  arguments[#arguments + 1] = { timeout = TIMEOUT }
  local result, message, failure = coll[method](coll, (table.unpack or unpack)(arguments))
  assert.is_true(clock.now() - began < TIMEOUT + 1, "past the deadline")
  return result, message, failure
end

local function open(options)
  options.server = servers.shared_standalone()
  local t = db.open(options)
  t:put({ _id = 1, n = 0, version = 1 }, { _id = 2, n = 0, version = 1 })
  return t
end

local function freeze(server)
  server:freeze()
  scope.defer(function()
    server:thaw()
  end)
end

local function wait_until_idle(client)
  clock.wait_until("the threads to come back", function()
    return client:stats().in_flight == 0
  end)
end

describe("a deadline", function()
  it("ends each call that finds no server, and none of them writes later", function()
    local t = db.open { proxy = true, client = { host = loop.host, threads = 8 } }
    local cases, tasks = calls.cases(t, function()
      return t.client
    end), {}
    for i = #cases, 1, -1 do
      if cases[i].call.name == "save" then -- It needs a server to start from.
        table.remove(cases, i)
      end
    end
    for i, case in ipairs(cases) do
      tasks[i] = function()
        calls.run(case, TIMEOUT)
      end
    end
    t.proxy:refuse(60)
    local began = clock.now()
    loop.run(tasks)
    assert.is_true(clock.now() - began < TIMEOUT + 1)

    t.proxy:heal()
    wait_until_idle(t.client)
    assert.same({}, t.proxy:take_names())
    local function unwritten()
      return "unavailable", 0
    end
    assert.equal("", calls.surprises(t, cases, unwritten))
  end)

  it("says why no server was found", function()
    local address = "127.0.0.1:" .. scratch.port()
    local coll = db.connect("mongodb://" .. address .. "/test"):collection("c")
    clock.wait_until("the cause", function()
      return db.fails("unavailable", in_time(coll, "get", 1)).message:find(address, 1, true)
    end, 10)
  end)

  it("ends calls to a frozen server, and what was unknown may land on the thaw", function()
    local t = open {}
    local unused = db.connect(t.server:uri("test")):collection(t.name)
    assert(t.coll:get(1))
    freeze(t.server)
    db.fails("unknown", in_time(t.coll, "update_if", 1, 1, INC))
    db.fails("unavailable", in_time(t.coll, "modify", 2, increment))
    db.fails("unavailable", in_time(unused, "update_if", 2, 1, INC))
    t.server:thaw()
    wait_until_idle(t.client)
    wait_until_idle(unused.client)
    assert.same({ 1, 0 }, { t:stored(1).n, t:stored(2).n })
  end)

  it("ends calls whose replies trickle in", function()
    local t, port = open {}, scratch.port()
    local relay = { process.path("spec/faults/support/trickle.lua"), port, t.server.port }
    process.lua(relay):wait_for_output("listening")
    local client = db.connect(("mongodb://127.0.0.1:%d/test"):format(port))
    assert(client:command { ping = 1 })
    db.fails("unknown", in_time(client:collection(t.name), "update_if", 1, 1, INC))
    db.fails("unavailable", in_time(client:collection(t.name), "get", 1))
  end)

  it("cancels a write that is still queued", function()
    local t = open { proxy = true, client = { host = loop.host, threads = 1 } }
    t.proxy:inject("hold_reply", { commands = { "find" }, delay = 2 * TIMEOUT })
    loop.run {
      function()
        assert(t.coll:get(1))
      end,
      function()
        db.fails("unavailable", in_time(t.coll, "update_if", 1, 1, INC))
      end,
    }
    assert(t.coll:get(1))
    assert.same({ "find", "flush", "find" }, t.proxy:take_names())
  end)

  it("sends nothing once the function has used up the time", function()
    local t = open { proxy = true }
    db.fails(
      "unavailable",
      t.coll:modify(1, function(doc)
        clock.sleep(TIMEOUT)
        increment(doc)
      end, { timeout = TIMEOUT, from = assert(t.coll:get(1)) })
    )
    assert.same({ "find", "flush" }, t.proxy:take_names())
  end)
end)

describe("a reply that never comes", function()
  it("holds up no other call", function()
    local t, order = open { proxy = true, client = { host = loop.host } }, {}
    assert(t.coll:get(1))
    t.proxy:inject("swallow_reply", { commands = { "findAndModify" } })
    loop.run {
      function()
        db.fails("unknown", t.coll:find_and_modify_if(1, 1, INC, { timeout = 1.5 }))
        order[#order + 1] = "lost"
      end,
      function()
        assert(t.coll:modify(2, increment))
        order[#order + 1] = "other"
      end,
    }
    assert.same({ "other", "lost" }, order)
  end)

  it("does not use up a client's only thread", function()
    local t = open { proxy = true, client = { threads = 1 } }
    for n = 1, 2 do
      assert.equal(n, assert(t.coll:modify(2, increment)).n)
      t.proxy:inject("swallow_reply", { commands = { "update" } })
      db.fails("unknown", in_time(t.coll, "update_if", 1, n, INC))
    end
    assert.equal(2, assert(t.coll:get(1)).n)
  end)

  it("does not use up a client's only thread while it logs in", function()
    local t = open { proxy = true }
    t:command("createUser", t.name, "pwd", "pw", "roles", { "readWrite" })
    local uri = t.proxy:uri(t.database, { user = t.name, password = "pw" })
    local coll = db.connect(uri, { threads = 1 }):collection(t.name)
    t.proxy:inject("swallow_reply", { commands = { "saslContinue" } })
    db.fails("unavailable", in_time(coll, "get", 1))
    -- On a slow machine, that call can end before the login has got so far.
    clock.wait_until("the login to hang", function()
      if t.proxy:faults().total == 1 then
        return true
      end
      in_time(coll, "get", 1)
    end)
    assert(coll:get(1, { timeout = 5 }))
    t:command("dropUser", t.name)
  end)
end)

describe("close", function()
  it("ends a write in flight as unknown, and a queued one as closed", function()
    local t = open { proxy = true, client = { host = loop.host, threads = 1 } }
    t.proxy:inject("hold_request", { commands = { "update" } })
    loop.run {
      function()
        db.fails("unknown", t.coll:update_if(1, 1, INC))
      end,
      function()
        db.fails("closed", t.coll:update_if(2, 1, INC))
      end,
      function()
        loop.wait_for_held(t.proxy)
        t.client:close()
      end,
    }
    t.proxy:release()
    assert.same({ 1, 0 }, { t:stored(1).n, t:stored(2).n })
  end)

  it("does not wait for a frozen server, and neither does the collector", function()
    local t = open {}
    local dropped = { require("mongo_occ").connect(t.uri) }
    assert(t.coll:get(1) and dropped[1]:command { ping = 1 })
    freeze(t.server)
    db.fails("unavailable", in_time(t.coll, "get", 1))
    local began = clock.now()
    t.client:close()
    table.remove(dropped)
    collectgarbage()
    collectgarbage()
    assert.is_true(clock.now() - began < 2)
  end)
end)
