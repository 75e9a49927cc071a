-- Commits a second on one document, against the number of processes that write to it.
local Setup = require "bench.harness.setup"
local Team = require "bench.harness.team"
local contenders = require "bench.harness.contenders"
local options = require "bench.harness.options"
local sweep = require "bench.harness.sweep"

local setup = Setup.start("replica-set")
local teams = { Team.start(setup, contenders.modify(), options.writers) }
for i, baseline in ipairs(contenders.baselines()) do
  teams[i + 1] = Team.start(setup, baseline, options.writers)
end

sweep {
  teams = teams,
  most = options.writers,
  title = "Commits a second on one document, " .. setup.name,
  axis = "Writer processes",
  file = "docs/throughput.svg",
}
