-- 64 callers in one process, with a document each, against 64 threads or promises.
local Setup = require "bench.harness.setup"
local Team = require "bench.harness.team"
local contenders = require "bench.harness.contenders"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

local CALLERS, TARGETS = 64, { modify = 2, get = 3 }

local function compare(setup, work)
  local teams = {
    Team.of_callers(setup, contenders.in_loop("nginx", work), CALLERS),
    Team.of_callers(setup, contenders.in_loop("luv", work), CALLERS),
  }
  for i, baseline in ipairs(contenders.concurrent_baselines(work)) do
    teams[i + 2] = Team.of_callers(setup, baseline, CALLERS)
  end
  local results = rounds.run(3, teams, function(team)
    return team:run(options.duration(1))
  end)

  for i, loop in ipairs { "nginx", "luv" } do
    for j = 3, math.max(#teams, 3) do
      local baseline = teams[j]
      report.row {
        work = ("%d callers in %s, a document each: `%s`, %s"):format(
          CALLERS,
          loop,
          work,
          setup.name
        ),
        unit = "/s",
        ours = results[teams[i]].rate,
        against = baseline and baseline.name,
        theirs = baseline and results[baseline].rate,
        at_least = baseline and baseline.name == "C" and TARGETS[work] or nil,
      }
    end
  end
end

for _, work in ipairs { "modify", "get" } do
  Setup.each({ "replica-set" }, function(setup)
    compare(setup, work)
  end)
end
