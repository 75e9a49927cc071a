-- The commands that one client sends to keep 10,000 leases, against keeping one.
local Setup = require "bench.harness.setup"
local acquire_all = require "bench.leases.acquire_all"
local loop = require "bench.harness.loop"
local options = require "bench.harness.options"
local report = require "bench.harness.report"

local COUNT, TTL = options.size(10000, 200), 3
local COUNTED = { "aggregate", "delete", "find", "findAndModify", "getMore", "insert", "update" }

local setup = Setup.start("standalone-w1")

local function commands_so_far()
  local commands, total = assert(setup.server:admin("serverStatus", 1)).metrics.commands, 0
  for _, name in ipairs(COUNTED) do
    total = total + commands[name].total
  end
  return total
end

local function commands_for_each_ttl(count)
  local database = setup:database("luv"):fill(count)
  local leases = acquire_all(database.players, count, { ttl = TTL, save_every = false })
  local before, commands = commands_so_far(), nil
  loop.together(1, function()
    loop.sleep(2 * TTL)
    commands = commands_so_far() - before
    for id = 1, count do
      assert(leases[id]:is_held(), "a lease was not renewed")
    end
    assert(database.client:release_all())
  end)
  database.client:close()
  assert(commands > 0, "the leases were renewed by a command that is not counted")
  return { commands / 2 }
end

report.row {
  work = ("Commands that keep %s leases for a `ttl` of %d s"):format(report.number(COUNT), TTL),
  ours = commands_for_each_ttl(COUNT),
  against = "one lease",
  theirs = commands_for_each_ttl(1),
  at_most = 2,
}
