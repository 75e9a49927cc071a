local checker = require "spec.soak.leases.checker"
local report = require "spec.soak.report"
local run = require "spec.soak.run"
local servers = require "spec.support.servers"

describe("a short soak of leases", function()
  local function soak(faults, options)
    return run.scenario({
      start = servers.standalone,
      proxy = true,
      pause = 0.5,
      faults = faults,
      fleet = require "spec.soak.leases.fleet",
      checker = checker,
    }, options)
  end

  it("finds every promise kept, and notices each that a changed history breaks", function()
    local faults = { kill_writer = 1, freeze_server = 1, lost_reply = 1 }
    local result = soak(faults, { seconds = 5, seed = 1 })
    assert(not report.without_timed_rules(result).violations[1], report.violations(result))
    assert.is_true(result.hand_overs > 0 and result.faults.freeze_server > 0)
    assert.is_true(result.tally.successes.modify > 0 and result.tally.successes.update > 0)

    for _, doc in pairs(result.history.stored.proven) do
      table.insert(doc.payments, doc.payments[1])
      table.insert(doc.payments, "nobody's")
    end
    for _, doc in pairs(result.history.stored.plain) do
      doc.plays = {}
    end
    local broken = report.violations(checker.check(result.history))
    for _, rule in ipairs { "twice", "phantom", "balance", "lost", "hand_over" } do
      assert.matches(rule .. " %d", broken)
    end
  end)

  it("catches servers that go on saving after their leases have been taken", function()
    -- On a slow machine, a short run may freeze no server that has edits to save.
    local seed, found = 0, ""
    while seed < 4 and not found:find("fenced") do
      seed = seed + 1
      local options = { seconds = 4, seed = seed, sabotage = "fence" }
      found = report.violations(soak({ freeze_server = 1 }, options))
    end
    assert.matches("fenced %d", found)
  end)
end)
