-- The longest pause of an event loop during a batch of 100,000, with the collector stopped.
local Batch = require "bench.harness.batch"
local Setup = require "bench.harness.setup"
local loop = require "bench.harness.loop"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

local COUNT = options.size(100000, 5000)

local batch = Batch.new(Setup.start("standalone-w1"):database("luv"), COUNT)
local pauses = rounds.run(1, { batch }, function()
  local figures = batch:measure(loop.longest_pause)
  -- What the machine alone does to a loop.
  figures.idle = loop.longest_pause(function()
    loop.sleep(options.duration(1))
  end)
  return figures
end)[batch]

for _, method in ipairs(Batch.METHODS) do
  report.row {
    work = ("`%s` of %s: longest pause of the loop"):format(method, report.number(COUNT)),
    unit = " ms",
    ours = pauses[method],
    against = "an idle loop",
    theirs = pauses.idle,
    absolute = true,
    at_most = 20,
  }
end
