-- The share of a core that 2,000 idle Skynet agents with a lease each take, the server included.
local Setup = require "bench.harness.setup"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local skynet = require "spec.hosts.support.skynet"

if not skynet.directory then
  return report.note("skynet_idle_agents was skipped: set SKYNET_DIR to a built checkout.")
end

-- Long enough for two rounds of background saves, and for renewals.
local AGENTS, SECONDS = options.size(2000, 100), options.duration(20)

local setup = Setup.start("replica-set")
local database = setup:database():fill(AGENTS)
local server = setup.server.nodes and setup.server.nodes[1] or setup.server

local result = skynet.run({
  agent = 'require "bench.leases.agent"',
  main = ('return require("bench.leases.town")(%d, %d, %g)'):format(
    AGENTS,
    server.process.pid,
    SECONDS
  ),
}, { BENCH_URI = database.uri }, 600)
assert(database:sum("$gold") == AGENTS, "some agents did not store their gold")

local shares = {}
for share in result:gmatch("%S+") do
  shares[#shares + 1] = tonumber(share)
end

local function add_row(work, with, without, at_most)
  report.row {
    work = work,
    unit = "%",
    ours = { with },
    against = "without leases",
    theirs = { without },
    absolute = true,
    at_most = at_most,
  }
end

local work = "%s idle Skynet agents with a lease each: share of a core, server included"
add_row(work:format(report.number(AGENTS)), shares[1] + shares[2], shares[3] + shares[4], 5)
add_row("… Skynet's part", shares[1], shares[3])
add_row("… the server's part", shares[2], shares[4])
