-- The time for each document in a batch of 100,000, against a batch of 1,000.
local Batch = require "bench.harness.batch"
local Setup = require "bench.harness.setup"
local clock = require "spec.support.clock"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

local SMALL, LARGE = options.size(1000, 200), options.size(100000, 5000)

local setup = Setup.start("replica-set")

local function time_for_each(batch)
  return batch:measure(function(call)
    collectgarbage()
    local began = clock.now()
    call()
    return (clock.now() - began) / #batch.keys * 1e6
  end)
end

local small, large = Batch.new(setup:database(), SMALL), Batch.new(setup:database(), LARGE)
time_for_each(small)
-- The large batch is slow and steady, so it runs once. The small one is quick and noisy.
local usual = rounds.run(7, { small }, time_for_each)[small]
local figures = time_for_each(large)
for _, method in ipairs(Batch.METHODS) do
  report.row {
    work = ("`%s` of %s: time for each document"):format(method, report.number(LARGE)),
    unit = " µs",
    ours = { figures[method] },
    against = "of " .. report.number(SMALL),
    theirs = { rounds.median(usual[method]) },
    at_most = 1.5,
  }
end
