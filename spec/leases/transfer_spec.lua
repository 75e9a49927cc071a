-- Gold that moves between a leased table and another, with save_atomically.
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local loops = require "spec.hosts.support.loops"
local occ = require "mongo_occ"
local polling = require "mongo_occ.host.polling"
local support = require "spec.leases.support"

local t, lease, guild, errors

local function open(client, ttl)
  t, errors = support.open { proxy = true, client = client }, {}
  guild = assert(t.coll:insert { _id = "guild", gold = 0 })
  return {
    ttl = ttl,
    save_every = 0.02,
    on_error = function(_, failure)
      errors[#errors + 1] = failure.message
    end,
  }
end

local function move(amount)
  lease.doc.gold, guild.gold = lease.doc.gold - amount, guild.gold + amount
end

local function transfer(opts)
  return t.client:save_atomically({ lease.doc, guild }, opts)
end

local function stored()
  return { t:stored(1).gold, t:stored("guild").gold }
end

local function await_refusal()
  errors = {}
  support.maintain_until(t.client, "a background save", function()
    return errors[1] or t:stored(1).gold ~= 100
  end)
  assert.same({ 100, 0 }, stored())
  assert.matches("save_atomically.*call that again", errors[1])
end

local function await_play()
  lease.doc.played = true
  support.maintain_until(t.client, "a background save", function()
    return t:stored(1).played
  end)
end

describe("a transfer that has failed", function()
  before_each(function()
    local options = open(nil, 0.6)
    lease = assert(t.coll:acquire(1, options))
    assert(t.rivals:update("guild", { ["$set"] = { name = "new" } }))
    move(30)
    db.fails("conflict", transfer())
  end)

  it("is stored by no background save, release_all or hand-over", function()
    await_refusal()
    db.fails("partial", t.client:release_all())
    assert.equal(100, assert(t.coll:acquire(1)).doc.gold)
    assert.same({ 100, 0 }, stored())
  end)

  local ways = {
    ["another that succeeds"] = function()
      assert(t.coll:refresh(guild))
      assert(transfer())
      return { 70, 30 }
    end,
    ["lease:save"] = function()
      assert(lease:save())
      return { 70, 0 }
    end,
    ["a refresh that discards"] = function()
      assert(t.coll:refresh(lease.doc, { discard = true }))
      return { 100, 0 }
    end,
    ["being undone"] = function()
      move(-30)
      support.pay(t, 1)
      support.maintain_until(t.client, "the payment", function()
        return lease.doc.gold == 101
      end)
      return { 101, 0 }
    end,
  }
  for name, way in pairs(ways) do
    it("lets background saves go on after " .. name, function()
      assert(t.coll:refresh(lease.doc))
      await_refusal()
      local expected = way()
      await_play()
      assert.same(expected, stored())
    end)
  end
end)

describe("a transfer that ended unknown", function()
  local function leave_in_doubt(fault, command, client)
    local options = open(client)
    lease = assert(t.coll:acquire(1, options))
    move(30)
    t.proxy:inject(fault, { commands = { command }, fraction = 1 })
    db.fails("unknown", transfer { timeout = 0.3 })
  end

  it("and did not land is stored by neither save nor release", function()
    leave_in_doubt("hold_request", "commitTransaction")
    t:command("killAllSessions", occ.array {})
    assert(t.rivals:update("guild", { ["$set"] = { name = "new" } }))
    t.proxy:heal()
    t.proxy:release()
    db.fails("invalid", lease:save())
    db.fails("invalid", lease:release())
    assert.same({ 100, 0 }, stored())

    assert.is_nil(db.fails("conflict", transfer()).settled)
    move(-30)
    lease.doc.played = true
    assert(lease:release())
  end)

  it("is reported as landed, though a background save saw that first", function()
    leave_in_doubt("hold_reply", "commitTransaction")
    t.proxy:heal()
    t.proxy:release()
    await_play()
    support.pay(t, 1)
    local done, _, failure = transfer()
    assert.is_true(done or failure.settled)
    assert.same({ 71, 30 }, stored())
  end)

  it("is still unknown while another call waits for it", function()
    local host = polling.new()
    leave_in_doubt("hold_reply", "commitTransaction", { host = host })
    assert(coroutine.resume(coroutine.create(lease.save), lease))
    db.fails("unknown", transfer { timeout = 0.05 })
    t.proxy:release()
  end)
end)

describe("a transfer", function()
  it("that fails is not stored by a release that was waiting for it", function()
    local options = open { host = loop.host }
    options.save_every = false
    lease = assert(t.coll:acquire(1, options))
    assert(t.rivals:update("guild", { ["$set"] = { name = "new" } }))
    move(30)
    local results = loop.run {
      transfer,
      function()
        local kind = (select(3, lease:release()) or {}).kind
        loop.sleep(0.1)
        t.client:close()
        return kind
      end,
    }
    assert.same({ { 100, 0 }, "invalid" }, { stored(), results[2][1] })
  end)

  it("that fails is not stored on the word that a later one has failed", function()
    local options = open { host = loop.host }
    options.save_every = false
    lease = assert(t.coll:acquire(1, options))
    assert(t.rivals:update("guild", { ["$set"] = { name = "new" } }))
    move(30)
    local function await_held()
      repeat
        loop.sleep(0.01)
      until t.proxy:held() > 0
    end
    t.proxy:inject("hold_reply", { commands = { "update" } })
    local results = loop.run {
      transfer,
      function()
        await_held()
        db.fails("unavailable", transfer { timeout = 0.05 })
        -- The first has missed, but does not return until it has read why.
        t.proxy:inject("hold_reply", { commands = { "find" }, fraction = 1 })
        t.proxy:release()
        await_held()
        local kind = (select(3, lease:save()) or {}).kind
        t.proxy:heal()
        t.proxy:release()
        t.client:close()
        return kind
      end,
    }
    assert.same({ { 100, 0 }, "invalid" }, { stored(), results[2][1] })
  end)

  it("that ended unknown is finished by the background saves, which then go on", function()
    local options = open()
    lease = assert(t.coll:acquire(1, options))
    move(30)
    t.proxy:inject("hold_reply", { commands = { "commitTransaction" }, fraction = 1 })
    db.fails("unknown", transfer { timeout = 0.5 })
    t.proxy:heal()
    t.proxy:release()
    await_play()
    assert.same({ { 70, 30 }, {} }, { stored(), errors })
  end)

  -- It waits for an earlier save of the guild, so its own transaction has not been made yet.
  it("that is waiting, or whose caller is killed, is not stored by halves", function()
    local host = polling.new()
    local options = open { host = host }
    lease = assert(t.coll:acquire(1, options))
    t.proxy:inject("hold_reply", { commands = { "update" } })
    guild.name = "new"
    assert(coroutine.resume(coroutine.create(t.coll.save), t.coll, guild))
    move(30)
    local caller = coroutine.create(transfer)
    assert(coroutine.resume(caller))
    assert.equal("suspended", coroutine.status(caller))
    await_refusal() -- Nobody polls the host, so the caller never goes on.
    t.proxy:release()
  end)

  it("is not carried by a background save that was under way, and has to merge", function()
    local options = open { host = loop.host }
    loop.run {
      function()
        lease = assert(t.coll:acquire(1, options))
        t.proxy:inject("hold_request", { commands = { "update" } })
        lease.doc.name = "Ada"
        repeat
          loop.sleep(0.01)
        until t.proxy:held() == 1
        assert(t.rivals:update(1, { ["$set"] = { mail = 1 } }))
        assert(t.rivals:update("guild", { ["$set"] = { name = "new" } }))
        move(30)
        t.proxy:release()
        db.fails("conflict", transfer())
        repeat
          loop.sleep(0.01)
        until errors[1] or t:stored(1).name
        t.client:close()
      end,
    }
    assert.same({ 100, 0 }, stored())
  end)
end)

describe("a failed transfer whose on_call is still waiting", function()
  if os.getenv("OCC_RUNTIME") == "5.1" then
    return pending("Lua 5.1 cannot yield in on_call")
  end
  it("is not stored by another coroutine's save", function()
    local turns, refusal = loops.polling(), nil
    local function on_call(event)
      while event.call == "save_atomically" and refusal == nil do
        turns.sleep(0.01)
      end
    end
    local function save_meanwhile()
      turns.sleep(0.2)
      refusal = select(2, lease:save()) or "saved"
    end
    t = support.open { client = { host = turns.host, on_call = on_call } }
    turns.spawn(function()
      guild = assert(t.coll:insert { _id = "guild", gold = 0 })
      lease = assert(t.coll:acquire(1, { save_every = false }))
      assert(t.rivals:update("guild", { ["$set"] = { name = "reds" } }))
      move(5)
      turns.spawn(save_meanwhile)
      db.fails("conflict", transfer())
      move(-5)
      lease.doc.played = true
      assert(lease:release())
    end)
    turns.run()
    assert.same({ 100, 0 }, stored())
    assert.matches("save_atomically", refusal)
    assert.is_true(t:stored(1).played)
  end)
end)
