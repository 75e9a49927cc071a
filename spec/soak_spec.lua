local report = require "spec.soak.report"
local run = require "spec.soak.run"
local servers = require "spec.support.servers"

local function broken_rules(result)
  local rules = {}
  for _, violation in ipairs(result.violations) do
    rules[violation.rule] = true
  end
  return rules
end

describe("a short soak", function()
  it("finds every promise kept under network faults and killed writers", function()
    local scenario = {
      name = "short",
      start = servers.replica_set,
      proxy = true,
      bank = true,
      pause = 0.5,
      faults = { network = 3, kill_writer = 1 },
    }
    local with_nginx = os.getenv("OCC_RUNTIME") == "jit"
    local result = run.scenario(scenario, { seconds = 5, seed = 1, nginx = with_nginx })

    assert(not report.without_timed_rules(result).violations[1], report.violations(result))
    assert.is_true(report.sum(result.faults) >= 3)
    assert.is_true(result.tally.successes.create > 0)
    assert.is_true(result.tally.successes.transact > 0)
    assert.matches("with receipts: [%d.]+%%.*without receipts: [%d.]+%%", report.scenario(result))
    assert.equal(with_nginx, result.combined > 0)
  end)

  local function sabotaged(sabotage)
    local scenario =
      { start = servers.standalone, proxy = true, pause = 0.05, faults = { lost_reply = 1 } }
    return broken_rules(run.scenario(scenario, { seconds = 2, seed = 1, sabotage = sabotage }))
  end

  it("catches writers that leave the version out of their filter", function()
    assert.is_true(sabotaged("guard").lost)
  end)

  it("catches writers that call again after `unknown`", function()
    assert.is_true(sabotaged("retry").twice)
  end)
end)
