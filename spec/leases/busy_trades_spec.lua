-- A trade that fails stores nothing, so a run of them must not keep a lease from saving.
local loop = require "spec.combine.loop"
local occ = require "mongo_occ"
local support = require "spec.leases.support"

describe("a lease whose trades keep failing", function()
  local t, runs, is_over

  local function keep_trading(lease)
    return t:start(function()
      while not is_over and lease:is_held() do
        t.client:transact({ lease }, function(player)
          runs, player.gold = runs + 1, player.gold - 1
          return occ.insert(t.coll, { _id = "taken" })
        end)
      end
    end)
  end

  -- Returns the leases, and how many trades had their turn during `save(leases)`.
  local function save_among_trades(players, trades_each, save)
    t, runs, is_over = loop.open(), 0, false
    assert(t.coll:insert { _id = "taken" })
    local leases, calls = {}, {}
    for id = 1, players do
      local options = support.watched { create = { gold = 100 } }
      leases[id] = assert(t.coll:acquire(id, options))
    end
    for i = 1, players * trades_each do
      calls[i] = keep_trading(leases[i % players + 1])
    end
    t:run_until(function()
      return runs > players
    end)
    local before = runs
    local turns = t:finish(t:start(function()
      for _, lease in ipairs(leases) do
        lease.doc.hunts = 1
      end
      assert(save(leases))
      return runs - before
    end))
    is_over = true
    for _, call in ipairs(calls) do
      t:finish(call)
    end
    assert.equal(players, #t:all { hunts = 1, gold = 100 })
    return turns
  end

  it("saves before the trades that wait", function()
    local turns = save_among_trades(1, 8, function(leases)
      return leases[1]:save()
    end)
    assert.is_true(turns <= 1, turns .. " trades went first")
  end)

  it("is released among others like it, though they are never all idle at once", function()
    save_among_trades(6, 3, function()
      return t.client:release_all()
    end)
  end)
end)
