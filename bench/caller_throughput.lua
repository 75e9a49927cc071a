-- Commits a second, against the number of callers in one process that have a document each.
local Setup = require "bench.harness.setup"
local Team = require "bench.harness.team"
local contenders = require "bench.harness.contenders"
local sweep = require "bench.harness.sweep"

local MOST = 64

local setup = Setup.start("replica-set")
local teams = { Team.of_callers(setup, contenders.in_loop("nginx", "modify"), MOST) }
for i, baseline in ipairs(contenders.concurrent_baselines("modify")) do
  teams[i + 1] = Team.of_callers(setup, baseline, MOST)
end

sweep {
  teams = teams,
  most = MOST,
  title = "Commits a second, a document for each caller, " .. setup.name,
  axis = "Callers in one process",
  file = "docs/caller_throughput.svg",
}
