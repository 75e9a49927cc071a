-- The rate of each team with 1, 2, 4 and so on of its writers: a table, and with --chart a chart.
local chart = require "bench.harness.chart"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"
local scratch = require "spec.support.scratch"
local shell = require "spec.support.shell"

local function tabulate(heading, counts, lines)
  local rows = {
    ("| %s | %s |"):format(heading, table.concat(counts, " | ")),
    "|---|" .. ("--:|"):rep(#counts),
  }
  for _, line in ipairs(lines) do
    local cells = { line.name }
    for place, rate in ipairs(line) do
      cells[place + 1] = report.number(rate)
    end
    rows[#rows + 1] = "| " .. table.concat(cells, " | ") .. " |"
  end
  return table.concat(rows, "\n")
end

-- `sweep` has `teams`, `most` (writers), `title`, `axis` (what the writers are) and `file`.
return function(sweep)
  local counts = { 1 }
  while counts[#counts] < sweep.most do
    counts[#counts + 1] = math.min(counts[#counts] * 2, sweep.most)
  end

  local lines = {}
  for i, team in ipairs(sweep.teams) do
    lines[i] = { name = team.name }
  end

  -- The chart is kept, so it is worth more rounds.
  for place, count in ipairs(counts) do
    local results = rounds.run(options.chart and 3 or 1, sweep.teams, function(team)
      return team:run(options.duration(1), count)
    end)
    for i, team in ipairs(sweep.teams) do
      lines[i][place] = rounds.median(results[team].rate)
    end
  end

  report.note(tabulate(("%s, by %s"):format(sweep.title, sweep.axis:lower()), counts, lines))
  if options.chart then
    local title = sweep.title:gsub("`", "")
    scratch.write(shell.path(sweep.file), chart(title, sweep.axis, counts, lines))
  end
end
