local db = require "spec.support.db"
local loops = require "spec.hosts.support.loops"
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
