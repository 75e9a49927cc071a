-- How many of 32 requests one nginx worker keeps at the server, when it holds each read for 50 ms.
local Setup = require "bench.harness.setup"
local Site = require "bench.harness.site"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

local CONNECTIONS, DELAY_MS = 32, 50

local setup = Setup.start("replica-set")
local ours, blocking = Site.start(setup, {}), Site.start(setup, { host = "blocking" })
setup:hold_reads(DELAY_MS)
ours:load("/read", CONNECTIONS, 1)

local results = rounds.run(3, { ours, blocking }, function(site)
  -- Little's law: the mean number being held is the rate times the time that each is held.
  return { held = site:load("/read", CONNECTIONS, options.duration(2)).rate * DELAY_MS / 1000 }
end)

report.row {
  work = ("nginx: requests in flight, of %d, with reads held %d ms"):format(CONNECTIONS, DELAY_MS),
  ours = results[ours].held,
  against = "blocking mode",
  theirs = results[blocking].held,
  absolute = true,
  at_least = 20,
}
