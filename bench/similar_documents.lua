-- `save_many` of players who have the same items, on LuaJIT. It hashes only a few bytes of a long
-- string, so such documents would collide in its string table if they were kept as strings.
local Setup = require "bench.harness.setup"
local documents = require "bench.harness.documents"
local options = require "bench.harness.options"
local process = require "spec.support.process"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"
local shell = require "spec.support.shell"

local COUNT, ITEMS = options.size(5000, 1000), 39

local setup = Setup.start("standalone-w1")

local results = rounds.run(1, { "jit", "5.4" }, function(runtime)
  local database = setup:database():fill(COUNT, documents.players(ITEMS))
  local program = shell.path("bench/growth/similar.lua")
  local command = { shell.path("scripts/lua"), "--lua", runtime, program, database.uri }
  local first, _, third = process.run(command, { timeout = 600 }):match("(%S+)\n(%S+)\n(%S+)\n$")
  database:check("saving on " .. runtime, 3 * COUNT)
  return { first = tonumber(first), third = tonumber(third) }
end)

local function compare(against, theirs)
  local work = "LuaJIT: third `save_many` of %s similar players, processor time for each"
  report.row {
    work = work:format(report.number(COUNT)),
    unit = " µs",
    ours = results.jit.third,
    against = against,
    theirs = theirs,
    at_most = 1.5,
  }
end

compare("the first", results.jit.first)
compare("Lua 5.4", results["5.4"].third)
