-- How long `acquire` waits for a player that another process holds: a live one, and a killed one.
local Setup = require "bench.harness.setup"
local clock = require "spec.support.clock"
local options = require "bench.harness.options"
local process = require "spec.support.process"
local report = require "bench.harness.report"
local shell = require "spec.support.shell"

local USUAL_TTL, SHORT_TTL = 30, 3

local setup = Setup.start("replica-set")

local function take(ttl, delay, killed)
  local database = setup:database():fill(1)
  local holder = process.lua { shell.path("bench/leases/holder.lua"), database.uri, ttl }
  holder:wait_for_output("held")
  clock.sleep(delay)
  local began = clock.now()
  if killed then
    holder:kill()
  end
  local lease = assert(database.players:acquire(1, { timeout = 2 * USUAL_TTL }))
  local seconds = clock.now() - began
  local gold = killed and 0 or 1
  assert(lease.doc.gold == gold and database:sum("$gold") == gold, "the player has the wrong gold")
  assert(lease:release())
  holder:kill()
  return seconds
end

-- The wait depends on when the holder last looked or renewed, so the tries spread over a second.
local function slowest(tries, ttl, killed)
  local longest = 0
  tries = options.rounds or options.size(tries, 1)
  for try = 0, tries - 1 do
    longest = math.max(longest, take(ttl, try / tries, killed))
  end
  return { longest }
end

report.row {
  work = "The slowest hand-over of a lease, " .. setup.name,
  unit = " s",
  ours = slowest(5, USUAL_TTL),
  at_most = 2,
}
report.row {
  work = ("The longest wait for a killed holder's player, with `ttl = %d`"):format(SHORT_TTL),
  unit = " s",
  ours = slowest(2, SHORT_TTL, true),
  at_most = SHORT_TTL + 2,
}
