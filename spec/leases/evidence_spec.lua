-- A lease's write whose reply does not come is settled by the note in its document.
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local occ = require "mongo_occ"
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
