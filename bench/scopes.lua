-- 64 callers that make a scope for each call, on a collection with five declared types, against the
-- same calls with neither. Then what a million scopes leave in memory.
local Setup = require "bench.harness.setup"
local Team = require "bench.harness.team"
local contenders = require "bench.harness.contenders"
local documents = require "bench.harness.documents"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"
local usage = require "bench.harness.usage"

local CALLERS, SCOPES = 64, options.size(1000000, 20000)

local function compare(setup, work)
  local function team(tenancy)
    local contender = contenders.in_loop("nginx", work)
    contender.arguments[3] = tenancy
    return Team.of_callers(setup, contender, CALLERS, documents.tenants_player)
  end
  local scoped, plain = team("scoped"), team("plain")
  local results = rounds.run(9, { scoped, plain }, function(one)
    return one:run(options.duration(0.5))
  end)
  report.row {
    work = ("%d callers in nginx, a scope for each call and five types: `%s`"):format(
      CALLERS,
      work
    ),
    unit = "/s",
    ours = results[scoped].rate,
    against = "neither",
    theirs = results[plain].rate,
    at_least = 0.95,
  }
end

-- Each scope is another tenant's, and one in a hundred reads.
local function measure_memory(setup)
  local players = setup:database():fill(1).players
  local function after(first, last)
    for tenant = first, last do
      local mine = players:scoped("tenant", "tenant " .. tenant)
      assert(tenant % 100 > 0 or not mine:get(1), "a tenant read another's player")
    end
    collectgarbage()
    return { usage.megabytes("self") }
  end
  local tenth = math.floor(SCOPES / 10)
  local early = after(1, tenth)
  report.row {
    work = ("Resident memory after %s scopes"):format(report.number(SCOPES)),
    unit = " MB",
    ours = after(tenth + 1, SCOPES),
    against = "after " .. report.number(tenth),
    theirs = early,
    at_most = 1.1,
  }
end

Setup.each({ "replica-set" }, function(setup)
  compare(setup, "modify")
  compare(setup, "get")
  measure_memory(setup)
end)
