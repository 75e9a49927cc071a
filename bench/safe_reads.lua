-- What a standalone's reads pay to hand out only what is in the journal.
local Database = require "bench.harness.database"
local Setup = require "bench.harness.setup"
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "bench.harness.loop"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

local CALLS, CALLERS = options.size(1280, 128), 64

local setup = Setup.start("standalone")
-- Both wait for the journal when they write. Only the first does when it reads.
local SAFE, UNSAFE = {}, { w = 1, journal = true }

local function get(players, id)
  assert(players:get(id))
end

local function modify(players, id)
  assert(players:modify(id, function(player)
    player.gold = player.gold + 1
  end))
end

local function compare(work, call, callers, passes)
  local results = rounds.run(5, { SAFE, UNSAFE }, function(concerns)
    local uri, count =
      setup.server:uri(db.unique_name(), concerns), CALLS * (callers > 1 and 10 or 1)
    local database = Database.open(uri, "blocking"):fill(count)
    local players = callers > 1 and Database.open(uri, "luv").players or database.players
    local began
    for _ = 1, passes do
      began = clock.now()
      loop.together(callers, function(first)
        for id = first, count, callers do
          call(players, id)
        end
      end)
    end
    return { rate = count / (clock.now() - began) }
  end)
  report.row {
    work = work .. ", standalone",
    unit = "/s",
    ours = results[SAFE].rate,
    against = "`w=1&journal=true`",
    theirs = results[UNSAFE].rate,
  }
end

compare("`get` of a document for the first time", get, 1, 1)
compare("The same with 64 callers", get, CALLERS, 1)
compare("`get` of a document that has not changed", get, 1, 2)
compare("`modify` of a document for the first time", modify, 1, 1)
compare("`modify` of what this process wrote last", modify, 1, 2)
