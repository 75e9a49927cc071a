-- Answers that must not come from a member which has fallen behind.
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local proxy = require "spec.support.proxy"
local scope = require "spec.support.scope"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local increment, seed = support.increment, support.seed

-- Turns a fail point on, until the spec ends or the returned function is called.
local function fail_point(node, name)
  local function switch_off()
    assert(node:admin("configureFailPoint", name, "mode", "off"))
  end
  assert(node:admin("configureFailPoint", name, "mode", "alwaysOn"))
  scope.defer(switch_off)
  return switch_off
end

-- Runs `call`, and `release` half a second into it.
local function with_release(call, release)
  local results = loop.run {
    call,
    function()
      loop.sleep(0.5)
      release()
    end,
  }
  return results[1][1], results[1][2], results[1][3]
end

local function leave_alone() end

local function decline()
  return nil, "declined"
end

-- Calls that answer from what they read, and write nothing.
local READS = {
  get = function(coll, opts)
    return coll:get(1, opts)
  end,
  ["get of a new document"] = function(coll, opts)
    return coll:get(2, opts)
  end,
  get_many = function(coll, opts)
    return coll:get_many({ 1, 2 }, opts)
  end,
  find = function(coll, opts)
    return coll:find({}, opts)
  end,
  save = function(coll, opts, unedited)
    return coll:save(unedited, opts)
  end,
  save_many = function(coll, opts, unedited)
    return coll:save_many({ unedited }, opts)
  end,
  modify = function(coll, opts)
    return coll:modify(1, leave_alone, opts)
  end,
  ["modify that declines"] = function(coll, opts)
    return coll:modify(1, decline, opts)
  end,
  modify_many = function(coll, opts)
    return coll:modify_many({ 1 }, leave_alone, opts)
  end,
  ["transact that declines"] = function(coll, opts, _, client)
    return client:transact({ { coll, 1 } }, decline, opts)
  end,
}

support.on_one_runtime(describe, "on three nodes,", function()
  local set

  setup(function()
    set = servers.partitioned_set { election_timeout = 60 }
  end)

  after_each(function()
    set:heal()
  end)

  local function a_secondary()
    return set:others(set:primary())[1]
  end

  local function connect_to(t, node, direct)
    return db.connect(node.proxy:uri(t.database, { directConnection = direct })):collection(t.name)
  end

  describe("a client that names one member, which steps down,", function()
    local t, coll

    before_each(function()
      local named = set:primary()
      t = db.open { server = set }
      seed(t, 1)
      coll = connect_to(t, named, "")
      assert(coll:modify(1, increment))
      set:replace(named)
      set:heal()
      set:isolate(named)
      assert(t:rival():modify(1, increment))
    end)

    it("writes to the new primary", function()
      assert(coll:update_if(1, 3, { ["$inc"] = { n = 1 } }, { timeout = 5 }))
      assert.equal(3, t:stored(1).n)
    end)

    it("reads from the new primary", function()
      local unchanged = assert(coll:modify(1, leave_alone))
      assert.same({ 2, 2 }, { unchanged.n, assert(coll:get(1)).n })
    end)
  end)

  it("a client that names only a secondary finds the primary", function()
    local t = db.open { server = set }
    assert(connect_to(t, a_secondary(), ""):insert({ _id = 1 }, { timeout = 5 }))
    assert.truthy(t:stored(1))
  end)

  it("a direct connection to a secondary reads nothing", function()
    local t = db.open { server = set }
    seed(t, 1)
    local coll = connect_to(t, a_secondary(), true)
    db.fails("unavailable", coll:get(1, { timeout = 0.3 }))
    db.fails("unavailable", coll:find({}, { timeout = 0.3 }))
  end)

  it("a client sees its own insert on a new primary whose majority snapshot lags", function()
    local t, heir = db.open { server = set, client = { host = loop.host } }, a_secondary()
    seed(t, 1)
    local catch_up = fail_point(heir, "disableSnapshotting")
    assert(t.coll:insert { _id = 2, n = 7 })
    set:step_up { heir }
    clock.wait_until("the client to find the new primary", function()
      return assert(t.client:command { hello = 1 }).me == heir.proxy.address
    end)
    local doc, message = with_release(function()
      return t.coll:get(2)
    end, catch_up)
    assert.equal(7, assert(doc, message).n)
  end)

  it("linearizable calls take no answer from a primary that has been replaced", function()
    local t = db.open { server = set, client = { host = loop.host } }
    seed(t, 1)
    local old, tasks, outcomes, expected = set:primary(), {}, {}, {}
    local held = assert(t.coll:get_many { 1, 1, 1, 1 })
    for _, node in ipairs(set:others(old)) do
      set:silence(node)
    end
    set:isolate(old)
    local current = db.connect(set:replace(old):uri(t.database)):collection(t.name)
    assert(current:modify(1, increment))
    assert(current:insert { _id = 2 })
    assert.equal(0, assert(t.coll:get(1)).n, "the old primary should still answer")

    local strict = t.client:collection(t.name, { linearizable = true })
    for where, case in pairs {
      [" on the collection"] = { strict, { timeout = 0.5 } },
      [" on the call"] = { t.coll, { timeout = 0.5, linearizable = true } },
    } do
      for name, read in pairs(READS) do
        local doc = name:find("^save") and table.remove(held)
        expected[name .. where] = "unavailable"
        tasks[#tasks + 1] = function()
          local _, _, failure = read(case[1], case[2], doc, t.client)
          failure = failure and failure.items and failure.items[1] or failure
          outcomes[name .. where] = failure and failure.kind or "answered"
        end
      end
    end
    loop.run(tasks)
    assert.same(expected, outcomes)
    assert.has_error(strict:scan({}, { timeout = 0.2 }))
    assert.has_error(t.coll:scan({}, { timeout = 0.2, linearizable = true }))

    set:heal()
    assert.equal(1, assert(strict:get(1)).n)
    assert.equal(2, #assert(t.coll:find({}, { linearizable = true })))
    assert.equal(1, strict:scan()().n)
  end)
end)

support.on_one_runtime(describe, "a member with an unreachable name", function()
  it("serves a client that knows it by another", function()
    local node = servers.standalone { "--replSet", "boxed", "--oplogSize", 16 }
    local inner = proxy.start(node)
    local members = { { _id = 1, host = inner.address } }
    assert(node:admin("replSetInitiate", { _id = "boxed", members = members }))
    clock.wait_until("a primary", function()
      return node:admin("hello", 1).isWritablePrimary
    end)
    inner:refuse()
    local t = db.open { server = node, uri = { directConnection = "" } }
    assert(t.coll:insert { _id = 1, n = 0 })
    assert.equal(1, assert(t.coll:modify(1, increment)).n)
    assert.equal(inner.address, assert(t.client:command { hello = 1 }).primary)
  end)
end)

support.on_one_runtime(describe, "transact across two shards", function()
  it("never declines on half of another transaction", function()
    local cluster = servers.shared_cluster()
    local t = db.open { server = cluster, client = { host = loop.host, timeout = 60 } }
    cluster:shard(t.database .. "." .. t.name, { _id = 1 }, { _id = 2 })
    t:put({ _id = 1, n = 50, version = 1 }, { _id = 2, n = 50, version = 1 })
    local payer = db.connect(cluster:uri(t.database), { host = loop.host, timeout = 60 })
    local accounts = payer:collection(t.name)
    local finish_commit = fail_point(cluster.shards[2], "hangBeforeCommitingTxn")

    local results = loop.run {
      function()
        return payer:transact({ { accounts, 1 }, { accounts, 2 } }, function(from, to)
          from.n, to.n = from.n - 10, to.n + 10
        end)
      end,
      function()
        local deadline = clock.now() + 30
        while assert(t:rival():get(1)).n == 50 do
          assert(clock.now() < deadline, "the first shard never committed")
          loop.sleep(0.01)
        end
        loop.host.spawn(function()
          loop.sleep(1)
          finish_commit()
        end)
        return t.client:transact({ { t.coll, 1 }, { t.coll, 2 } }, function(from, to)
          return nil, from.n + to.n
        end)
      end,
    }
    assert(results[1][1], results[1][2])
    assert.equal(100, db.fails("aborted", results[2][1], results[2][2], results[2][3]).reason)
  end)
end)
