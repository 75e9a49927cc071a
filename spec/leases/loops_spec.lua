local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loops = require "spec.hosts.support.loops"
local occ = require "mongo_occ"
local support = require "spec.leases.support"

for name, new_loop in pairs(loops) do
  describe("leases on " .. name, function()
    if name ~= "polling" and not pcall(require, name) then
      return pending(name .. " is not installed for this runtime")
    end
    it("are renewed, saved and handed over unattended, and then let the loop end", function()
      local loop, ends, done = new_loop(), {}, false
      local t = support.open { client = { host = loop.host } }
      local second = db.connect(t.uri, { host = loop.host }):collection(t.name)
      loop.spawn(function()
        local lease = assert(t.coll:acquire(1, {
          ttl = 1.5,
          save_every = 0.1,
          on_end = function(ending, why)
            loop.sleep(0.05)
            ends[#ends + 1], ending.doc.gold = why, ending.doc.gold + 1
          end,
        }))
        lease.doc.gold = 200
        loop.sleep(1.6)
        assert.is_true(lease:is_held())
        assert.equal(200, t:stored(1).gold)
        local next_lease = assert(second:acquire(1))
        assert.equal(201, next_lease.doc.gold)
        done = next_lease:release()
      end)
      loop.run()
      assert.is_true(done)
      assert.same({ "handed_over" }, ends)
    end)
  end)
end

describe("more leases than the keeper looks at in one go", function()
  it("are all saved, while others come and go", function()
    local loop, count, callers = loops.polling(), 1200, 40
    local t = support.open { client = { host = loop.host } }
    local options, events = support.watched { save_every = 0.3, create = { gold = 0 } }
    local leases, running, saved = {}, callers, nil
    for first = 1, callers do
      loop.spawn(function()
        for id = first + 1, count + 1, callers do
          leases[id] = assert(t.coll:acquire(id, options))
        end
        for id = first + 1, count + 1, callers do
          leases[id].doc.gold = leases[id].doc.gold + 1
          assert(leases[id]:release())
          leases[id] = assert(t.coll:acquire(id, options))
          leases[id].doc.gold = leases[id].doc.gold + 1
        end
        running = running - 1
      end)
    end
    loop.spawn(function()
      for _ = 1, 300 do
        loop.sleep(0.1)
        saved = running == 0 and t.rivals:count { gold = 2 }
        if saved == count then
          break
        end
      end
      assert(t.client:release_all())
    end)
    loop.run()
    assert.equal(count, saved)
    assert.equal(("released"):rep(2 * count), table.concat(events))
  end)
end)

describe("a slow release_all", function()
  it("is not joined by the background saves that are due", function()
    local loop, count = loops.polling(), 4
    local t = support.open { client = { host = loop.host } }
    local readers = {}
    local slow = {
      __pairs = function()
        readers[coroutine.running()] = true
        clock.sleep(0.1)
        return next, { sword = 1 }
      end,
    }
    loop.spawn(function()
      local leases = {}
      for id = 1, count do
        leases[id] = assert(t.coll:acquire(id, { create = {}, save_every = 3 }))
      end
      clock.sleep(3) -- The loop stands still, so every save is due and none has begun.
      for _, lease in ipairs(leases) do
        lease.doc.bag = setmetatable({}, slow)
      end
      assert(t.client:release_all())
      readers[coroutine.running()] = nil
    end)
    loop.run()
    assert.equal(count, t.rivals:count { ["bag.sword"] = 1 })
    assert.is_nil(next(readers))
  end)
end)

describe("the next background save stays where it was", function()
  for name, fail in pairs {
    ["a release that fails"] = function(_, lease)
      assert.is_nil(lease:release())
    end,
    ["a release that raises"] = function(_, lease)
      assert.is_false(pcall(lease.release, lease, { timout = 1 }))
    end,
    ["a release_all that fails"] = function(t)
      assert.is_nil(t.client:release_all())
    end,
  } do
    it("after " .. name, function()
      local loop = loops.polling()
      local t = support.open { client = { host = loop.host } }
      loop.spawn(function()
        local lease = assert(t.coll:acquire(1, { create = {}, save_every = 2 }))
        assert(t.coll:acquire(2, { create = {}, save_every = 2 }))
        clock.sleep(2) -- The loop stands still, so the save is due and has not begun.
        lease.doc.gold = print
        fail(t, lease)
        lease.doc.gold = 5
        loop.sleep(1.5)
        assert.equal(1, t.rivals:count { gold = 5 })
        assert(t.client:release_all())
      end)
      loop.run()
    end)
  end
end)

describe("a background save that is under way", function()
  local loop, t

  before_each(function()
    loop = loops.polling()
    t = support.open { proxy = true, client = { host = loop.host } }
  end)

  local function await_save(lease)
    lease.doc.gold = 1
    t.proxy:inject("hold_reply", { commands = { "update" } })
    while t.proxy:held() == 0 do
      loop.sleep(0.01)
    end
  end

  it("does not cut a slow on_end short", function()
    local gold
    loop.spawn(function()
      await_save(assert(t.coll:acquire(1, {
        save_every = 0.05,
        on_end = function(lease)
          t.proxy:release()
          loop.sleep(0.8)
          lease.doc.gold = 2
        end,
      })))
      local second = assert(t.coll:acquire(1))
      gold = second.doc.gold
      assert(second:release())
    end)
    loop.run()
    assert.equal(2, gold)
  end)

  it("neither keeps the table from being packed, nor is called the earlier save", function()
    local bytes, failure
    loop.spawn(function()
      local lease = assert(t.coll:acquire(1, { save_every = 0.05 }))
      await_save(lease)
      bytes, lease.doc.bad = occ.pack(lease.doc), print
      t.proxy:release()
      failure = db.fails("invalid", lease:save())
      t.client:close()
    end)
    loop.run()
    assert.is_nil(failure.settled)
    local copy = assert(occ.unpack(bytes))
    assert.same({ 1, 2, { "gold" } }, { copy.gold, copy.version, t.rivals:changes(copy) })
    db.fails("leased", t.rivals:save(copy, { merge = false }))
  end)

  it("reports no error when a release overtakes it", function()
    local options, events = support.watched { save_every = 0.05 }
    loop.spawn(function()
      local lease = assert(t.coll:acquire(1, options))
      t.proxy:inject("hold_reply", { commands = { "update" }, delay = 0.3 })
      assert(lease:release())
    end)
    loop.run()
    assert.same({ "released" }, events)
  end)
end)

describe("a save that is between two tries when another call releases its lease", function()
  local loop, t, lease, events

  before_each(function()
    local has_paid = false
    local function pay_during_merge(base, mine, theirs)
      if not has_paid then
        has_paid = true
        support.pay(t, 10)
      end
      return mine + theirs - base
    end
    loop = loops.polling()
    t = support.open {
      client = { host = loop.host },
      collection = {
        merge = { gold = pay_during_merge },
        on_retry = function(attempt)
          if attempt == 2 then
            assert(lease:release { on_retry = function() end })
          end
        end,
      },
    }
  end)

  local function play(save_every, ending)
    loop.spawn(function()
      local options
      options, events = support.watched { save_every = save_every }
      options.on_change = nil
      lease = assert(t.coll:acquire(1, options))
      lease.doc.gold = lease.doc.gold + 1
      support.pay(t, 10)
      ending()
    end)
    loop.run()
    assert.same({ "released" }, events)
    assert.equal(121, t:stored(1).gold)
  end

  it("reports no error from the background", function()
    play(0.05, function() end)
  end)

  it("succeeds, since its edits are stored", function()
    play(false, function()
      assert(lease:save())
    end)
  end)

  it("succeeds if it is a release too", function()
    play(false, function()
      assert(lease:release())
    end)
  end)
end)
