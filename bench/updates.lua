-- 64 callers in one process call `update` with `returning = false`: on a document each, and all on
-- one document.
local Setup = require "bench.harness.setup"
local Team = require "bench.harness.team"
local contenders = require "bench.harness.contenders"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

local CALLERS = 64

Setup.each({ "replica-set" }, function(setup)
  local function enter(work)
    return { team = Team.of_callers(setup, contenders.in_loop("nginx", work), CALLERS) }
  end
  local spread, hot = enter("update-true"), enter("update-true-first")
  local modifying, returning = enter("modify"), enter("update")
  local lone = { team = hot.team, callers = 1 }
  local results = rounds.run(5, { spread, modifying, returning, hot, lone }, function(entry)
    return entry.team:run(options.duration(0.5), entry.callers)
  end)

  local function row(where, ours, against, theirs, target)
    local work = "%d callers in nginx, %s: `update` with `returning = false`, %s"
    report.row {
      work = work:format(CALLERS, where, setup.name),
      unit = "/s",
      ours = results[ours].rate,
      against = against,
      theirs = results[theirs].rate,
      at_least = target,
    }
  end
  row("a document each", spread, "`modify`", modifying, 1)
  row("a document each", spread, "`update` that returns it", returning)
  row("one document", hot, "one caller", lone, 10)
end)
