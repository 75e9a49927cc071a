-- Many processes on one document: the rate against one writer's, failed calls and the slowest call.
local Setup = require "bench.harness.setup"
local Team = require "bench.harness.team"
local contenders = require "bench.harness.contenders"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

-- A starved call succeeds once its rivals stop, so a short run hides how long it would have waited.
-- Only a run that outlasts the deadline of 15 seconds can show the slowest call, or a failed one.
local LONG = options.size(20, 1)

local setup = Setup.start("replica-set")
local teams, ours, baselines = {}, {}, {}

local function enter(group, contender)
  local team = Team.start(setup, contender, options.writers)
  table.insert(teams, team)
  table.insert(group, team)
end

enter(ours, contenders.modify())
for _, backoff in ipairs(options.backoffs) do
  enter(ours, contenders.modify(backoff))
end
for _, baseline in ipairs(contenders.baselines()) do
  enter(baselines, baseline)
end

local seconds = options.duration(2)
local short = rounds.run(3, teams, function(team)
  local alone, figures = team:run(seconds / 2, 1), team:run(seconds)
  figures.alone = alone.rate
  return figures
end)

-- Of the baselines, only the one that carries the targets is given so long.
local long = {}
for i = 1, math.min(#ours + 1, #teams) do
  local figures = teams[i]:run(LONG)
  long[teams[i]] = {
    slowest = { figures.slowest },
    failures = { figures.failures + rounds.sum(short[teams[i]].failures) },
  }
end

-- A row against each baseline that ran, or one of our own figure. The first carries the target.
local function compare(team, results, figure, row)
  for i = 1, math.max(#baselines, 1) do
    local baseline = baselines[i]
    if baseline and not results[baseline] then
      return
    end
    report.row {
      work = row.work,
      unit = row.unit,
      ours = results[team][figure],
      against = baseline and baseline.name,
      theirs = baseline and results[baseline][figure],
      absolute = row.absolute,
      at_most = i == 1 and (baseline or row.absolute) and row.at_most or nil,
    }
  end
end

for i, team in ipairs(ours) do
  local work = ("%d processes on one document, %s"):format(#team, setup.name)
    .. (i > 1 and ", " .. team.name or "")
  report.row {
    work = work,
    unit = "/s",
    ours = short[team].rate,
    against = "one writer alone",
    theirs = short[team].alone,
    at_least = 0.8,
  }
  if #baselines > 0 then
    compare(team, short, "rate", { work = work, unit = "/s" })
  end
  compare(team, short, "retries", { work = "… retries for each success" })
  local slowest = ("… the slowest call in %d s"):format(LONG)
  compare(team, long, "slowest", { work = slowest, unit = " ms", at_most = 1 })
  compare(team, long, "failures", { work = "… failed calls", absolute = true, at_most = 0 })
end

local kept = {}
for i, team in ipairs(baselines) do
  kept[i] = ("%s %.2f"):format(team.name, rounds.ratio(short[team].rate, short[team].alone))
end
if #kept > 0 then
  local note =
    "The share of its own one writer's rate that each baseline keeps with %d processes: %s."
  report.note(note:format(options.writers, table.concat(kept, ", ")))
end
