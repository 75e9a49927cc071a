-- 4 and 8 callers in one process, with a document each, against as many threads in C.
local Setup = require "bench.harness.setup"
local Team = require "bench.harness.team"
local contenders = require "bench.harness.contenders"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

local COUNTS, LOOPS = { 4, 8 }, { "nginx", "luv" }

local setup = Setup.start("replica-set")
local teams = {}
local function enter(contender)
  teams[#teams + 1] = Team.of_callers(setup, contender, COUNTS[#COUNTS])
  return teams[#teams]
end
for _, loop in ipairs(LOOPS) do
  enter(contenders.in_loop(loop, "modify"))
end
local baseline = contenders.baselines("C", "modify")[1]
local threads = baseline and enter(baseline)

for _, callers in ipairs(COUNTS) do
  local results = rounds.run(5, teams, function(team)
    return team:run(options.duration(0.5), callers)
  end)
  for i, loop in ipairs(LOOPS) do
    report.row {
      work = ("%d callers in %s, a document each: `modify`, %s"):format(callers, loop, setup.name),
      unit = "/s",
      ours = results[teams[i]].rate,
      against = threads and threads.name,
      theirs = threads and results[threads].rate,
      at_least = threads and 0.9,
    }
  end
end
