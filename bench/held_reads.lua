-- Whether sharing commands costs throughput when the server holds each read for 50 ms.
local Setup = require "bench.harness.setup"
local Team = require "bench.harness.team"
local contenders = require "bench.harness.contenders"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

local DELAY_MS = 50

local setup = Setup.start("replica-set")
setup:hold_reads(DELAY_MS)
local shared = Team.of_callers(setup, contenders.in_loop("nginx", "get"), 64)
local unshared = Team.of_callers(setup, contenders.in_loop("nginx", "get", true), 64)

-- As many callers as threads, and then more.
for _, callers in ipairs { 32, 64 } do
  local results = rounds.run(3, { shared, unshared }, function(team)
    return team:run(options.duration(1), callers)
  end)
  report.row {
    work = ("%d callers in nginx: `get`, with reads held %d ms"):format(callers, DELAY_MS),
    unit = "/s",
    ours = results[shared].rate,
    against = unshared.name,
    theirs = results[unshared].rate,
    at_least = 1,
  }
end
