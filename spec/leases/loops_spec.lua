local db = require "spec.support.db"
local loops = require "spec.hosts.support.loops"
local occ = require "mongo_occ"
local support = require "spec.leases.support"

for name, new_loop in pairs(loops) do
  describe("leases on " .. name, function()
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
    db.fails("conflict", t.rivals:save(copy, { merge = false }))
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
