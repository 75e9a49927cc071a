-- A lease's write whose reply does not come is settled by the note in its document.
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local occ = require "mongo_occ"
local on_one_runtime = require("spec.many.support").on_one_runtime
local polling = require "mongo_occ.host.polling"
local servers = require "spec.support.servers"
local support = require "spec.leases.support"

local UPDATE = { commands = { "update" } }

local function acquire(t)
  local lease = assert(t.coll:acquire(1, { save_every = false }))
  lease.doc.gold = 70
  return lease
end

local function on_standalone(collection, client)
  local server = servers.shared_standalone()
  return support.open { server = server, proxy = true, collection = collection, client = client }
end

describe("a lease's write", function()
  it("is looked for, and not sent again, when a replica set is silent", function()
    local t = support.open { proxy = true }
    local lease = acquire(t)
    t.proxy:inject("swallow_reply", UPDATE)
    t.proxy:take_names()
    assert(lease:save { timeout = 20 })
    assert.same({ "update", "find" }, t.proxy:take_names())
    assert.same({ 70, 3 }, { t:stored(1).gold, t:stored(1).version })
  end)

  it("is known to have landed when its note has gained fields and its receipt has gone", function()
    local t = on_standalone { receipts = 1 }
    local lease = acquire(t)
    t.proxy:inject("cut_reply", UPDATE)
    t.proxy:inject("cut_request", { commands = { "update", "find" }, fraction = 1 })
    db.fails("unknown", lease:save { timeout = 0.3 })
    t:update(1, {
      ["$set"] = { ["_occ.lease.more"] = { 1 }, ["_occ.commits"] = occ.array {} },
      ["$inc"] = { version = 1, gold = 1 },
    })
    t.proxy:heal()
    assert(lease:save())
    assert.same({ 71, 4 }, { t:stored(1).gold, t:stored(1).version })
  end)

  it('is not left in doubt by a change without a version, with guard = "document"', function()
    local t = on_standalone { guard = "document" }
    local lease = acquire(t)
    t:update(1, { ["$inc"] = { gold = 1 } })
    t.proxy:inject("cut_reply", UPDATE)
    assert(lease:save())
    assert.equal(71, t:stored(1).gold)
  end)

  it("is not given up while another program can put a value back for a late copy", function()
    local t = support.open { proxy = true, collection = { guard = "document" } }
    local lease = acquire(t)
    t:update(1, { ["$inc"] = { gold = 1 } })
    t.proxy:inject("late_request", UPDATE)
    t.proxy:inject("cut_request", { commands = { "update" }, fraction = 1 })
    db.fails("unknown", lease:save { timeout = 1 })
    t:update(1, { ["$inc"] = { gold = -1 } })
    t.proxy:release()
    assert.equal(70, t:stored(1).gold)
    t.proxy:heal()
    assert.equal(70, assert(lease:save()).gold)
  end)

  it("is not left in doubt once its holder has been taken for dead", function()
    local t = on_standalone()
    local lease = acquire(t)
    local record = { q = { _id = lease.fence.holder }, limit = 1 }
    t:command("delete", "occ_leases", "deletes", { record })
    assert(t.rivals:modify(1, function() end))
    t.proxy:inject("cut_reply", UPDATE)
    db.fails("lease_lost", lease:save { timeout = 20 })
    assert.equal(100, t:stored(1).gold)
  end)

  it("is settled by a trade, although a change without a version has made it miss", function()
    local t = support.open { proxy = true, uri = { retryWrites = false } }
    local lease = acquire(t)
    t:update(1, { ["$inc"] = { gold = 1 } })
    t.proxy:inject("cut_request", { commands = { "update" }, fraction = 1 })
    db.fails("unknown", lease:save { timeout = 0.3 })
    t.proxy:heal()
    assert(t.client:transact({ lease }, function(copy)
      copy.gold = copy.gold - 50
    end, { timeout = 20 }))
    assert.equal(21, t:stored(1).gold)
  end)

  it("that takes the lease is given up once another write has come first", function()
    local loop = polling.new()
    local t, lease = on_standalone(nil, { host = loop }), nil
    assert(t.coll:acquire("other", { create = {} }))
    t.proxy:inject("hold_request", UPDATE)
    loop.spawn(function()
      lease = assert(t.coll:acquire(1, { timeout = 20 }))
    end)
    clock.wait_until("its write", function()
      return loop:poll() and t.proxy:held() == 1
    end)
    t:update(1, { ["$inc"] = { version = 1, gold = 1 } })
    clock.wait_until("the lease", function()
      return loop:poll() and lease
    end, 15)
    t.proxy:release()
    assert.same({ 101, lease.fence.id }, { lease.doc.gold, t:stored(1)._occ.lease.id })
  end)
end)

on_one_runtime(describe, "a trade whose commit is never answered", function()
  local t, lease

  -- The other entry comes first, and has a receipt that a single write pushes out.
  local function trade_in_doubt(fault)
    t = support.open { proxy = true, collection = { receipts = 1 } }
    assert(t.rivals:insert { _id = 2, gold = 0 })
    lease = acquire(t)
    local function pay(other, own)
      own.gold, other.gold = own.gold - 50, other.gold + 50
      t.proxy:inject(fault, { commands = { "commitTransaction" }, fraction = 1 })
      t.proxy:inject("cut_request", { commands = { "find" }, fraction = 1 })
    end
    db.fails("unknown", t.client:transact({ { t.coll, 2 }, lease }, pay, { timeout = 1 }))
  end

  local function save_after_other_writes()
    for _, id in ipairs { 1, 2, 1, 2 } do
      assert(t.rivals:update(id, { ["$inc"] = { gold = 1 } }))
    end
    t.proxy:heal()
    t.proxy:inject("cut_request", { commands = { "commitTransaction" }, fraction = 1 })
    assert(lease:save())
    assert(t.coll:refresh(lease.doc))
    return { lease.doc.gold, t:stored(1).gold, t:stored(2).gold }
  end

  it("is kept if the lease's note has its number", function()
    trade_in_doubt("cut_reply")
    assert.same({ 22, 22, 52 }, save_after_other_writes())
  end)

  it("is taken out if the note has another number, and the version has gone", function()
    trade_in_doubt("cut_request")
    local stages = { { ["$currentOp"] = {} }, { ["$match"] = { appName = t.app_name } } }
    local found = t.server:admin("aggregate", 1, "pipeline", stages, "cursor", {})
    for _, op in ipairs(found.cursor.firstBatch) do
      assert(not op.transaction or t.server:admin("killSessions", { { id = op.lsid.id } }))
    end
    assert.same({ 72, 72, 2 }, save_after_other_writes())
  end)
end)
