local db = require "spec.support.db"
local support = require "spec.leases.support"

describe("among a client's leases", function()
  local t, odd, other

  before_each(function()
    t = support.open()
    odd = assert(t.coll:acquire(1))
    other = assert(t.coll:acquire(2, { create = { gold = 0 } }))
    other.doc.gold = 7
  end)

  it("a table that raises as it is read keeps no other from being saved", function()
    odd.doc.bag = setmetatable({}, {
      __pairs = function()
        error("no bag")
      end,
    })
    db.fails("partial", t.client:release_all())
    assert.equal(7, t:stored(2).gold)
    assert.error_matches(function()
      odd:save()
    end, "no bag")
  end)

  it("a table that has moved to a reopened collection is saved through that one", function()
    assert(t.client:collection(t.name, { int_keys = { "bag" } }):refresh(odd.doc))
    odd.doc.bag = { [1001] = 2 }
    assert(t.client:release_all())
    assert.same({ { ["1001"] = 2 }, 7 }, { t:stored(1).bag, t:stored(2).gold })
  end)
end)

describe("a lease that is known to be lost", function()
  it("refuses a release without asking the server", function()
    local t = support.open { proxy = true }
    local lease = assert(t.coll:acquire(1))
    support.steal(t)
    lease.doc.gold = 1
    db.fails("lease_lost", lease:save())
    t.proxy:refuse(5)
    db.fails("lease_lost", lease:release { timeout = 0.3 })
  end)
end)
