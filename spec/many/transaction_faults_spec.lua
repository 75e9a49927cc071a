local clock = require "spec.support.clock"
local context = require "mongo_occ.call.context"
local core = require "mongo_occ.core"
local db = require "spec.support.db"
local new_task = require("mongo_occ.call.task").new
local process = require "spec.support.process"
local queue = require "mongo_occ.call.queue"
local support = require "spec.many.support"

local column, seed = support.column, support.seed

local COMMIT = { "commitTransaction" }

-- Ends the client's open transaction, as the server would after a minute.
local function abort_transaction(t)
  local filter = { appName = t.app_name, transaction = { ["$exists"] = true } }
  local stages = { { ["$currentOp"] = {} }, { ["$match"] = filter } }
  local open_ones = t.server:admin("aggregate", 1, "pipeline", stages, "cursor", {})
  assert(t.server:admin("killSessions", { { id = open_ones.cursor.firstBatch[1].lsid.id } }))
end

describe("transact, after a fault,", function()
  local t, runs

  local function open(collection)
    t, runs = db.open { proxy = true, collection = collection }, 0
    seed(t, 2)
  end

  local function transfer(timeout)
    return t.client:transact({ { t.coll, 1 }, { t.coll, 2 } }, function(from, to)
      runs, from.n, to.n = runs + 1, from.n - 1, to.n + 1
    end, { timeout = timeout })
  end

  local function check_landed_once()
    assert.equal(1, runs)
    assert.same({ -1, 1 }, column(t:all(), "n"))
  end

  support.on_one_runtime(it, "is exhausted if waiting its turn left no time for a reply", function()
    open()
    local call = context.begin(t.client, { timeout = 1 }, nil, {})
    local task = new_task(call, t.coll, 1)
    core.board_put(assert(queue.enter(call, { task }, task)), core.now() + 60)
    local function lose(doc)
      assert(t.coll:update(1, { ["$inc"] = { n = 1 } }))
      t.proxy:inject("swallow_reply", { commands = { "find" }, fraction = 1 })
      doc.n = 7
    end
    db.fails("exhausted", t.client:transact({ { t.coll, 1 } }, lose, { timeout = 2 }))
  end)

  it("is not in doubt over a write concern error before its commit", function()
    open()
    local concern = { code = 100, errmsg = "injected" }
    t:fail_command({ failCommands = { "update" }, writeConcernError = concern }, "alwaysOn")
    assert(transfer())
    check_landed_once()
  end)

  for name, fault in pairs {
    ["a write conflict"] = { failCommands = { "update" }, errorCode = 112 },
    ["a lock time-out"] = { failCommands = { "update" }, errorCode = 24 },
    ["a broken connection"] = { failCommands = { "update" }, closeConnection = true },
    ["an abort"] = { failCommands = { "update" }, errorCode = 251 },
  } do
    it("sends the same writes again: " .. name, function()
      open()
      t:fail_command(fault)
      assert(transfer())
      check_landed_once()
    end)
  end

  for _, fault in ipairs { "cut_reply", "cut_request" } do
    it("repeats the commit until it is answered: " .. fault, function()
      open()
      t.proxy:inject(fault, { commands = COMMIT, times = 2 })
      assert.same({ 2, 2 }, column(assert(transfer()), "version"))
      check_landed_once()
    end)
  end

  it("is unknown when no commit is answered", function()
    open()
    -- Receipts on a document that is only read have nothing to say.
    local rates = t.client:collection(db.unique_name(), { receipts = 2 })
    assert(rates:insert { _id = 1, fee = 1 })
    t.proxy:inject("swallow_reply", { commands = COMMIT, fraction = 1 })
    local entries = { { rates, 1 }, { t.coll, 1 }, { t.coll, 2 } }
    local function pay(rate, from, to)
      runs, from.n, to.n = runs + 1, from.n - rate.fee, to.n + rate.fee
    end
    db.fails("unknown", t.client:transact(entries, pay, { timeout = 3 }))
    check_landed_once()
  end)

  it("settles that by receipts", function()
    open { receipts = 2 }
    t.proxy:inject("swallow_reply", { commands = COMMIT, fraction = 1 })
    local docs = assert(transfer(3))
    check_landed_once()
    docs[1].n = 5
    assert(t.coll:save(docs[1]))
  end)

  it("runs again when a rival's receipt shows that a lost commit did not land", function()
    local settings = { receipts = 2 }
    open(settings)
    t.proxy:inject("hold_request", { commands = COMMIT })
    local child = process.lua_source(
      [[
      local client = assert(require("mongo_occ").connect(arg[1], { timeout = 8 }))
      local coll = client:collection(arg[2], { receipts = 2 })
      local entries = { { coll, 3, create = {} }, { coll, 1 }, { coll, 4, create = {} } }
      local _, info = assert(client:transact(entries, function(_, doc) doc.n = doc.n + 1 end))
      io.write(info.attempts)
    ]],
      { t.uri, t.name }
    )
    clock.wait_until("the commit", function()
      return t.proxy:held() == 1
    end)
    abort_transaction(t)
    assert(t:rival(settings):update_if(1, 1, { ["$set"] = { n = 100 } }))
    assert.equal("2", child:finish())
    assert.equal(101, t:stored(1).n)
  end)

  it("is not unknown, and never commits, when time runs out before the commit", function()
    open()
    t.proxy:inject("hold_reply", { commands = { "update" }, skip = 1 })
    db.fails("unavailable", transfer(1))
    t.proxy:release()
    clock.wait_until("the job to end", function()
      return t.client:stats().in_flight == 0
    end)
    assert.not_matches("commit", table.concat(t.proxy:take_names(), " "))
    assert.equal(1, assert(t.coll:modify(1, support.increment)).n)
    assert.equal(0, t:stored(2).n)
  end)
end)

describe("save_atomically", function()
  local t, other, a, b

  local function open(collection)
    t = db.open { proxy = true, collection = collection }
    other = t.client:collection(db.unique_name(), db.from_one())
    a, b = assert(t.coll:insert { _id = 1, n = 0 }), assert(other:insert { _id = 2, n = 0 })
    a.n, b.n = -1, 1
  end

  local function stored()
    return { t:stored(1).n, assert(other:get(2)).n }
  end

  it("saves across collections, and moves the versions of what changed", function()
    open()
    assert.is_true(t.client:save_atomically { a, b })
    a.n = -2
    assert.is_true(t.client:save_atomically { a, b })
    assert.is_true(t.client:save_atomically {})
    assert.same({ t:stored(1), other:get(2) }, { a, b })
    assert.same({ 3, 2 }, { a.version, b.version })
  end)

  it("saves none if one is stale or gone, edited or not, and keeps the edits", function()
    open()
    assert(other:update_if(2, 1, { ["$set"] = { n = 100 } }))
    for n = 0, 1 do
      b.n = n
      local failure = db.fails("conflict", t.client:save_atomically { a, b })
      assert.same({ 2, 100 }, { failure.key, failure.current.n })
    end
    assert(other:delete_if(2, 2))
    db.fails("not_found", t.client:save_atomically { a, b })
    assert.same({ _id = 1, n = 0, version = 1 }, t:stored(1))
    assert.same({ _id = 1, n = -1, version = 2 }, t.coll:save(a))
  end)

  it("raises for two tables of one document", function()
    open()
    assert.error_matches(function()
      t.client:save_atomically { a, b, (t.coll:get(1)) }
    end, "1 and 3 are the same document")
  end)

  describe("that ended unknown", function()
    local function lose_commit(collection)
      open(collection)
      t.proxy:inject("cut_reply", { commands = COMMIT, refuse = 60 })
      db.fails("unknown", t.client:save_atomically({ a, b }, { timeout = 1.5 }))
      t.proxy:heal()
      assert.same({ 1, 1 }, { a.version, b.version })
    end

    it("leaves each table unknown while the server cannot be asked", function()
      lose_commit()
      t.proxy:inject("cut_request", { commands = COMMIT, fraction = 1 })
      db.fails("unknown", t.coll:save(a, { timeout = 0.3 }))
      db.fails("unknown", other:save(b, { timeout = 0.3 }))
      db.fails("unknown", t.client:save_atomically({ a, b }, { timeout = 0.3 }))
      assert.same({ -1, 1 }, stored())
    end)

    it("is settled for every table by the next save of one, and never applied twice", function()
      lose_commit()
      assert.equal(2, assert(t.coll:save(a)).version)
      assert.equal(2, assert(other:save(b)).version)
      assert.same({ -1, 1 }, stored())
    end)

    it("is settled for every table by the receipt of one", function()
      lose_commit { receipts = 2 }
      t.proxy:inject("cut_request", { commands = COMMIT, fraction = 1 })
      b.n = 2
      assert.equal(3, assert(other:save(b)).version)
      assert.equal(2, assert(t.coll:save(a)).version)
      assert.same({ -1, 2 }, stored())
    end)

    it("lands whole at the next save of one table, if its commit never arrived", function()
      open()
      t.proxy:inject("cut_request", { commands = COMMIT, refuse = 60 })
      db.fails("unknown", t.client:save_atomically({ a, b }, { timeout = 1.5 }))
      abort_transaction(t)
      t.proxy:heal()

      assert(t.coll:save(a))
      assert.same({ -1, 1 }, stored())
      assert.equal(2, assert(other:save(b)).version)
    end)
  end)
end)
