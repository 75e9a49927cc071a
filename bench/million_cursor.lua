-- `client:cursor` over a million documents: its rate against lua-mongo's cursor, and its peak
-- memory against a tenth of them.
local Setup = require "bench.harness.setup"
local contenders = require "bench.harness.contenders"
local options = require "bench.harness.options"
local process = require "spec.support.process"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

local SMALL, LARGE = options.size(100000, 5000), options.size(1000000, 50000)

local setup = Setup.start("standalone-w1")
local uris =
  { [SMALL] = setup:database():fill(SMALL).uri, [LARGE] = setup:database():fill(LARGE).uri }

local function walk(program, count)
  local output = process.run({ program[1], program[2], uris[count] }, { timeout = 600 })
  local seconds, sum, megabytes = output:match("(%S+)%s+(%S+)%s+(%S+)")
  assert(tonumber(sum) == count * (count + 1) / 2, program.name .. " did not read each player once")
  return { rate = count / tonumber(seconds), memory = tonumber(megabytes) }
end

local ours = contenders.program("bench/growth/cursor.lua")
local theirs = contenders.program("bench/baselines/cursor.lua", "lua-mongo")
local results = rounds.run(3, { ours, theirs }, function(program)
  local figures = walk(program, LARGE)
  figures.small_memory = program == ours and walk(ours, SMALL).memory or nil
  return figures
end)

report.row {
  work = ("`client:cursor` over %s documents"):format(report.number(LARGE)),
  unit = "/s",
  ours = results[ours].rate,
  against = theirs and theirs.name,
  theirs = theirs and results[theirs].rate,
  at_least = theirs and 1,
}
report.row {
  work = "… peak memory",
  unit = " MB",
  ours = results[ours].memory,
  against = "over " .. report.number(SMALL),
  theirs = results[ours].small_memory,
  at_most = 1.1,
}
