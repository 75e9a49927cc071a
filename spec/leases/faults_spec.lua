local clock = require "spec.support.clock"
local core = require "mongo_occ.core"
local db = require "spec.support.db"
local on_one_runtime = require("spec.many.support").on_one_runtime
local polling = require "mongo_occ.host.polling"
local process = require "spec.support.process"
local servers = require "spec.support.servers"
local support = require "spec.leases.support"

local pay, watched = support.pay, support.watched

local UPDATE = { "update" }

describe("a lease on a standalone, without receipts", function()
  local t, lease, events

  before_each(function()
    t = support.open { server = servers.shared_standalone(), proxy = true }
    local options
    options, events = watched()
    lease = assert(t.coll:acquire(1, options))
    lease.doc.gold = 70
  end)

  -- The write reaches the server, or is held back, and the caller learns nothing.
  local function leave_in_doubt(fault, method)
    t.proxy:inject(fault, { commands = UPDATE })
    t.proxy:inject("cut_request", { commands = { "update", "find" }, fraction = 1 })
    return db.fails("unknown", lease[method](lease, { timeout = 0.4 }))
  end

  it("settles a save whose reply is lost, in the same call", function()
    t.proxy:inject("cut_reply", { commands = UPDATE })
    assert(lease:save())
    assert.same({ 70, 3 }, { t:stored(1).gold, t:stored(1).version })
  end)

  it("does not wait long for a reply that never comes", function()
    t.proxy:inject("swallow_reply", { commands = UPDATE })
    local began = clock.now()
    assert(lease:save { timeout = 20 })
    assert.is_true(clock.now() - began < 15)
    assert.same({ 70, 3 }, { t:stored(1).gold, t:stored(1).version })
  end)

  it("merges though every reply is late", function()
    pay(t, 1)
    t.proxy:inject("hold_reply", { commands = UPDATE, fraction = 1, delay = 1.5 })
    assert(lease:save())
    assert.equal(71, t:stored(1).gold)
  end)

  it("neither asks for the caller's word on a save in doubt, nor takes it", function()
    local message = leave_in_doubt("cut_reply", "save").message
    assert.matches("save the table again to find out$", message)
    t.proxy:heal()
    t.proxy:inject("hold_request", { commands = { "find" } })
    t.coll:refresh(lease.doc, { assume = "lost", timeout = 1.5 })
    assert(lease:save())
    assert.equal(70, t:stored(1).gold)
  end)

  it("does not advise saving again once the document has gone", function()
    leave_in_doubt("cut_reply", "save")
    t:remove(1)
    t.proxy:heal()
    assert.matches("the lease has ended", db.fails("unknown", lease:save { timeout = 3 }).message)
  end)

  it("does not say that newer edits have failed while they are in doubt", function()
    leave_in_doubt("cut_reply", "save")
    t.proxy:heal()
    assert(t.coll:get(1))
    lease.doc.gold = 60
    t.proxy:inject("hold_reply", { commands = UPDATE, fraction = 1 })
    t.proxy:inject("hold_reply", { commands = { "find" }, skip = 1, fraction = 1 })
    local failure = db.fails("unknown", lease:save { timeout = 1 })
    assert.is_true(failure.settled)
    assert.not_matches("not the newer edits", failure.message)
  end)

  for _, fault in ipairs { "cut_reply", "cut_request" } do
    it("counts a save once after " .. fault .. " and many other writes", function()
      leave_in_doubt(fault, "save")
      for _ = 1, 20 do
        pay(t, 1)
      end
      t.proxy:heal()
      lease.doc.gold = lease.doc.gold - 5
      assert(lease:save())
      assert.same({ 85, 85 }, { t:stored(1).gold, lease.doc.gold })
    end)
  end

  it("learns that its release landed, though others have held the document since", function()
    leave_in_doubt("cut_reply", "release")
    assert.is_false(lease:is_held())
    for _ = 1, 3 do
      assert(assert(t.rivals:acquire(1, { hand_over = false })):release())
    end
    t.proxy:heal()
    assert.is_true(lease:release())
    assert.same({ 70, "released" }, { t:stored(1).gold, events[1] })
  end)

  it("learns that its save did not land before another took over", function()
    leave_in_doubt("cut_request", "save")
    support.steal(t)
    t.proxy:heal()
    assert.is_nil(db.fails("lease_lost", lease:save()).settled)
    assert.equal(100, t:stored(1).gold)
  end)

  it("never lets a delayed save land after another took over", function()
    t.proxy:inject("hold_request", { commands = UPDATE, fraction = 1 })
    db.fails("unknown", lease:save { timeout = 0.3 })
    support.steal(t)
    t.proxy:release()
    t.proxy:heal()
    db.fails("lease_lost", lease:save())
    assert.equal(100, t:stored(1).gold)
  end)

  it("stays exact beside a writer that replaces the document with the _occ that it read", function()
    local function replace(read)
      local statement = { q = { _id = 1, version = read.version }, u = read }
      read.gold, read.version = read.gold + 1, read.version + 1
      return t:command("update", t.name, "updates", { statement }).n
    end
    local stale = t:stored(1)
    leave_in_doubt("cut_reply", "save")
    assert.same({ 0, 1 }, { replace(stale), replace(t:stored(1)) })
    t.proxy:heal()
    assert(lease:save())
    assert.equal(71, t:stored(1).gold)

    stale = t:stored(1)
    support.steal(t)
    assert.same({ 0, 1 }, { replace(stale), replace(t:stored(1)) })
    assert.equal("thief", support.holder(t))
    lease.doc.gold = 0
    db.fails("lease_lost", lease:save())
  end)
end)

describe("an acquire", function()
  local t

  -- Another lease keeps the holder alive, so expiry cannot do the cleaning.
  local function open(client)
    t = support.open { server = servers.shared_standalone(), proxy = true, client = client }
    return assert(t.coll:acquire("other", { create = {} }))
  end

  it("succeeds after a lost reply", function()
    open()
    t.proxy:inject("cut_reply", { commands = { "update" } })
    assert.is_true(assert(t.coll:acquire(1)):is_held())
    t.proxy:inject("cut_reply", { commands = { "insert" } })
    assert(assert(t.coll:acquire(2, { create = {} })):release())
  end)

  it("does not use up its timeout on a reply that never comes", function()
    open()
    t.proxy:inject("swallow_reply", { commands = UPDATE })
    local began = clock.now()
    assert.is_true(assert(t.coll:acquire(1, { timeout = 20 })):is_held())
    assert.is_true(clock.now() - began < 15)
  end)

  it("does not pass its deadline for another lease's background save", function()
    t = support.open { proxy = true, client = { timeout = 20 } }
    assert(t.coll:acquire(2, { create = {}, save_every = 0.01 })).doc.gold = 1
    assert(t.rivals:acquire(1))
    t.proxy:inject("hold_request", { commands = UPDATE, skip = 1, fraction = 1 })
    local began = clock.now()
    db.fails("leased", t.coll:acquire(1, { timeout = 0.2 }))
    assert.is_true(clock.now() - began < 15)
  end)

  it("that failed does not make release_all pass its deadline", function()
    t = support.open { proxy = true, client = { timeout = 20 } }
    assert(assert(t.coll:acquire(1, { ttl = 600 })):release())
    t.proxy:inject("hold_request", { commands = UPDATE, fraction = 1 })
    db.fails("unavailable", t.coll:acquire(1, { ttl = 600, timeout = 0.1 }))
    local began = clock.now()
    t.client:release_all { timeout = 0.1 }
    assert.is_true(clock.now() - began < 15)
  end)

  for id, command in ipairs { "update", "insert" } do
    it("that failed leaves no lease when its " .. command .. " lands late", function()
      open()
      t.proxy:inject("hold_request", { commands = { command }, fraction = 1 })
      db.fails("unavailable", t.coll:acquire(id, { create = {}, timeout = 0.3 }))
      t.proxy:release()
      t.proxy:heal()
      clock.wait_until("the late write", function()
        return (t:stored(id) or {})._occ
      end)
      support.maintain_until(t.client, "the lease to go", function()
        return not support.holder(t, id)
      end)
    end)
  end

  it("that was killed leaves no lease", function()
    local loop = polling.new()
    local other = open { host = loop }
    t.proxy:inject("hold_reply", { commands = UPDATE })
    local caller = coroutine.create(t.coll.acquire)
    assert(coroutine.resume(caller, t.coll, 1))
    clock.wait_until("its write", function()
      return loop:poll() and support.holder(t)
    end)
    -- Lua has no way to kill a coroutine on every runtime, but this one now ends at its next step.
    debug.sethook(caller, function()
      if coroutine.running() == caller then
        error("killed")
      end
    end, "", 1)
    t.proxy:release()
    clock.wait_until("the lease to go", function()
      pcall(loop.poll)
      return not support.holder(t)
    end, 20)
    debug.sethook(caller)
    assert.equal("dead", coroutine.status(caller))
    assert.is_true(other:is_held())
  end)
end)

describe("a holder", function()
  it("that is cut off stops being held before another has the document", function()
    local t, options, events = support.open { proxy = true }, watched { ttl = 0.6 }
    local lease = assert(t.coll:acquire(1, options))
    t.proxy:silence()
    assert(t.rivals:acquire(1))
    assert.is_false(lease:is_held())
    t.client:maintain()
    assert.same({ "lost" }, events)
  end)

  describe("in an outage longer than its ttl", function()
    local t, lease, events

    before_each(function()
      local options
      t, options, events = support.open { proxy = true }, watched { ttl = 0.6, create = {} }
      lease = assert(t.coll:acquire(1, options))
      lease.doc.gold, assert(t.coll:acquire(2, options)).doc.gold = 70, 5
      t.proxy:silence()
      support.maintain_until(t.client, "the ends", function()
        return events[2]
      end)
      assert.same({ "lost", "lost" }, events)
    end)

    it("saves what nobody has taken when the server is back", function()
      assert(t.rivals:acquire(2))
      clock.sleep(0.7)
      t.client:maintain()
      t.proxy:heal()
      support.maintain_until(t.client, "the last saves", function()
        assert.is_false(lease:is_held())
        return events[3] and not support.holder(t)
      end)
      assert.same({ 70, nil }, { t:stored(1).gold, t:stored(2).gold })
      assert.same({ "lost", "lost", "lease_lost" }, events)
    end)

    it("saves a table before it acquires that document again", function()
      t.proxy:heal()
      assert.equal(70, assert(t.coll:acquire(1)).doc.gold)
    end)

    it("does not wait for ever, and says when it gives up", function()
      lease.holder.failing_since = lease.holder.failing_since - 3600
      t.client:maintain()
      assert.is_false(t.client.keeper:has_leases())
      assert.same({ "lost", "lost", "unavailable", "unavailable" }, events)
    end)
  end)

  it("is not brought back by a late copy of the write that opened its record", function()
    local t, options, events = support.open { proxy = true }, watched { ttl = 3 }
    t.proxy:inject("late_request", { commands = UPDATE })
    local lease = assert(t.coll:acquire(1, options))
    support.steal(t)
    t.proxy:release()
    clock.sleep(1.1)
    support.maintain_until(t.client, "a renewal", function()
      return events[1] or lease.holder:held_until() > core.now() + 2
    end)
    assert.is_false(lease:is_held())
  end)

  it("that was stopped past its ttl writes nothing when it wakes", function()
    local t = support.open()
    local child = process.lua_source(
      [[
        local client = require("mongo_occ").connect((...))
        local lease = assert(client:collection(select(2, ...)):acquire(1, {
          ttl = 0.5,
          save_every = false,
          on_end = function(_, why) print(why) end,
        }))
        lease.doc.gold = 0
        print("held") io.stdout:flush()
        os.execute("kill -STOP $PPID")
        print(lease:is_held(), select(3, lease:save()).kind)
      ]],
      { t.uri, t.name }
    )
    child:wait_for_output("held")
    assert(t.coll:acquire(1))
    clock.wait_until("the holder to end", function()
      child:signal("CONT")
      return child:wait(0.05)
    end)
    assert.equal("held\nlost\nfalse\tlease_lost\n", child:finish())
    assert.equal(100, t:stored(1).gold)
  end)

  it(
    "that was stopped between a renewal and a look for waiters is lost, not handed over",
    function()
      local t, options, events = support.open(), watched { ttl = 0.5 }
      local lease = assert(t.coll:acquire(1, options))
      local records = require "mongo_occ.lease.records"
      local requests, is_taken = records.requests, false
      finally(function()
        records.requests = requests
      end)
      function records.requests(call, ...)
        records.requests = requests
        is_taken = assert(t.rivals:acquire(1))
        call.deadline = core.now() + 5
        return requests(call, ...)
      end
      support.maintain_until(t.client, "the lease to end", function()
        return is_taken and events[1]
      end)
      assert.same({ "lost", false }, { events[1], lease:is_held() })
    end
  )

  it("renews all its leases in one command", function()
    local t = support.open { proxy = true }
    for id = 1, 30 do
      assert(t.coll:acquire(id, { create = {}, ttl = 1.5, save_every = false }))
    end
    clock.sleep(0.55)
    t.proxy:take_names()
    t.client:maintain()
    assert.same({ "update", "find" }, t.proxy:take_names())
  end)

  local function moves(t, id, disturb)
    local lease = assert(t.coll:acquire(id, { create = { gold = 0 }, ttl = 20 }))
    lease.doc.gold = 5
    disturb()
    assert(lease:save())
    assert.is_true(lease:is_held())
    lease.doc.gold = 6
    local next_lease = assert(t.coll:acquire(id, { ttl = 0.3 }))
    assert.equal(6, next_lease.doc.gold)
    assert(assert(t.rivals:acquire(id)):release())
    next_lease.doc.gold = 7
    db.fails("lease_lost", next_lease:save())
  end

  on_one_runtime(it, "goes on after a step-down", function()
    local set = servers.replica_set(2)
    moves(support.open { server = set, client = { timeout = 60 } }, 2, function()
      set:step_down()
    end)
  end)

  on_one_runtime(it, "works through mongos, on a sharded collection", function()
    local cluster = servers.shared_cluster()
    local t = db.open { server = cluster, client = { timeout = 60 } }
    cluster:shard(t.database .. "." .. t.name, { _id = 1 }, { _id = 5 })
    t.rivals = t:rival { timeout = 60 }
    moves(t, 2, os.time)
    moves(t, 8, os.time)
  end)
end)

describe("a holder's record", function()
  it("is written with the client's write concern, so that no rollback takes a renewal", function()
    local t = db.open { uri = { w = 2 } } -- More members than the set has.
    local failure = db.fails("unavailable", t.coll:acquire(1, { create = {}, timeout = 1 }))
    assert.matches("occ_leases could not be written", failure.message)
  end)
end)
