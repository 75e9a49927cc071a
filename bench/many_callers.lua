-- 64 callers in one process, with a document each, against 64 threads or promises.
local Setup = require "bench.harness.setup"
local Team = require "bench.harness.team"
local contenders = require "bench.harness.contenders"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

local CALLERS, TARGETS = 64, { modify = 2, get = 3 }

local function compare(setup, work)
  local teams = {}
  local function enter(contender)
    teams[#teams + 1] = Team.of_callers(setup, contender, CALLERS)
    return teams[#teams]
  end
  local in_nginx = enter(contenders.in_loop("nginx", work))
  local in_luv = enter(contenders.in_loop("luv", work))
  local unshared = enter(contenders.in_loop("nginx", work, true))
  local baselines = {}
  for i, baseline in ipairs(contenders.concurrent_baselines(work)) do
    baselines[i] = enter(baseline)
  end
  local results = rounds.run(3, teams, function(team)
    return team:run(options.duration(1))
  end)

  local function row(loop, ours, theirs)
    report.row {
      work = ("%d callers in %s, a document each: `%s`, %s"):format(
        CALLERS,
        loop,
        work,
        setup.name
      ),
      unit = "/s",
      ours = results[ours].rate,
      against = theirs and theirs.name,
      theirs = theirs and results[theirs].rate,
      at_least = theirs and theirs.name == "C" and TARGETS[work] or nil,
    }
  end
  for _, baseline in ipairs(baselines) do
    row("nginx", in_nginx, baseline)
  end
  row("nginx", in_nginx, unshared)
  row("luv", in_luv, baselines[1])
end

for _, work in ipairs { "modify", "get" } do
  Setup.each({ "replica-set" }, function(setup)
    compare(setup, work)
  end)
end
