local checker = require "spec.soak.leases.checker"
local report = require "spec.soak.report"
local run = require "spec.soak.run"
local servers = require "spec.support.servers"
local world = require "spec.soak.leases.world"

describe("a short soak of leases", function()
  local function soak(start, faults, options)
    return run.scenario({
      start = start,
      bank = start == servers.replica_set,
      proxy = true,
      pause = 0.5,
      faults = faults,
      fleet = require "spec.soak.leases.fleet",
      checker = checker,
    }, options)
  end

  local function assert_broken(history, rules)
    local broken = report.violations(checker.check(history))
    for _, rule in ipairs(rules) do
      assert.matches(rule .. " %d", broken)
    end
  end

  local function drop_plays(doc)
    for place = #doc.log, 1, -1 do
      if doc.log[place]:find("/") then
        table.remove(doc.log, place)
      end
    end
  end

  it("finds every promise kept, and notices each that a changed history breaks", function()
    local faults = { kill_writer = 1, retire_server = 1, lost_reply = 1 }
    local result = soak(servers.replica_set, faults, { seconds = 5, seed = 1 })
    assert(not report.without_timed_rules(result).violations[1], report.violations(result))
    local history, successes = result.history, result.tally.successes
    assert.is_true(result.hand_overs > 0 and result.faults.retire_server > 0)
    assert.is_true(successes.gift > 0 and (successes.deal or successes.trade) > 0)

    local players = history.stored[world.PLAYERS]
    for _, doc in pairs(players) do
      doc.gold, doc.hunts, doc.items = doc.gold - 1, doc.hunts + 1, {}
    end
    assert_broken(history, { "gold", "total", "reset", "items", "vanished" })
    for _, doc in pairs(players) do
      drop_plays(doc)
    end
    assert_broken(history, { "lost", "hand_over", "dropped", "unsaved" })
    for _, doc in pairs(players) do
      doc.log = { "nobody's", "nobody's" }
    end
    for _, call in ipairs(history.calls) do
      history.still_held[call.id] = true
    end
    assert_broken(history, { "twice", "phantom", "held" })
  end)

  -- On a slow machine, a short run may not come to what the sabotage spoils.
  local function assert_caught(sabotage, start, faults, seconds, rules)
    local missing, found
    for seed = 1, 4 do
      local options = { seconds = seconds, seed = seed, sabotage = sabotage }
      missing, found = nil, report.violations(soak(start, faults, options))
      for _, rule in ipairs(rules) do
        missing = missing or not found:find(rule .. " %d") and rule
      end
      if not missing then
        break
      end
    end
    assert(not missing, ("no %s among\n%s"):format(tostring(missing), found))
  end

  it("catches servers that go on saving after their leases have been taken", function()
    assert_caught("fence", servers.standalone, { freeze_server = 1 }, 4, { "fenced" })
  end)

  it("catches the item that is duplicated, and the gold lost, if a failed trade stays", function()
    local rules = { "duplicated", "total", "torn" }
    assert_caught("undo", servers.replica_set, { lost_reply = 1 }, 3, rules)
  end)
end)
