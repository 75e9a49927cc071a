local Database = require "bench.harness.database"
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local obey = require "bench.writers.obey"
local rounds = require "bench.harness.rounds"
local servers = require "spec.support.servers"

describe("the benchmark harness", function()
  it("runs every other round backwards, and keeps each figure with its contender", function()
    local turns = 0
    local results = rounds.run(3, { "a", "b" }, function()
      turns = turns + 1
      return { turn = turns }
    end)
    assert.same({ a = { turn = { 1, 4, 5 } }, b = { turn = { 2, 3, 6 } } }, results)
  end)

  it("takes ratios within a round, so that a slow round cancels out", function()
    assert.same({ 2, 1, 4 }, { rounds.ratio({ 2, 400, 30 }, { 1, 100, 30 }) })
    assert.equal(2.5, rounds.median { 4, 1, 3, 2 })
  end)

  it("refuses a run whose successes are not what is stored", function()
    local database = Database.open(servers.shared_replica_set():uri(db.unique_name())):fill(2)
    assert(database.players:update_if(2, 1, { ["$inc"] = { gold = 1 } }))
    database:check("a writer", 1)
    assert.error_matches(function()
      database:check("a writer", 2)
    end, "a writer reported 2 successes, but left 1 gold")
  end)
end)

describe("the benchmarks' event loop", function()
  if os.getenv("OCC_RUNTIME") == "5.1" or not pcall(require, "luv") then
    return pending("it needs luv, and to yield inside pcall")
  end
  local loop = require "bench.harness.loop"

  it("sees a pause of the loop at the start, the middle or the end of the work", function()
    for stalled = 1, 3 do
      local milliseconds = loop.longest_pause(function()
        for step = 1, 3 do
          clock.sleep(step == stalled and 0.03 or 0)
          if step < 3 then
            loop.sleep(0.002)
          end
        end
      end)
      assert.is_true(milliseconds >= 29)
    end
  end)

  it("gives each caller its own player, and does not count a late call as in time", function()
    local time, called = 0, {}
    local stepped = { sleep = loop.sleep, together = loop.together }
    function stepped.now()
      return time
    end
    local answer = obey("0 10 3", stepped, function(id)
      called[id] = true
      repeat
        loop.sleep(0.001)
      until called[1] and called[2] and called[3]
      time = 11
      return id ~= 2, 1
    end)
    assert.same({ true, true, true }, called)
    assert.equal("0 2 1 3 11", answer)
  end)

  it("passes on a caller's error", function()
    assert.error_matches(function()
      loop.together(2, function(i)
        loop.sleep(0.001)
        assert(i == 1, "the second broke")
      end)
    end, "the second broke")
  end)
end)
