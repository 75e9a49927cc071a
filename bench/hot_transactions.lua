-- Transactions of one process that each move a gold from their own player to the same guild: as
-- fast as they can, and then as trades of lease holders who all begin at once.
local Setup = require "bench.harness.setup"
local acquire_all = require "bench.leases.acquire_all"
local db = require "spec.support.db"
local loop = require "bench.harness.loop"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

local CALLERS, TRADES = 64, options.size(10, 2)

local function donate(player, guild)
  player.gold, guild.gold = player.gold - 1, guild.gold + 1
end

-- Its client has the default `timeout`, which a database's own has not.
local function open_town(setup)
  local database = setup:database():fill(CALLERS)
  local client = db.connect(database.uri, { host = "luv" })
  local town, guilds = { players = client:collection("players") }, client:collection("guilds")
  assert(guilds:insert { _id = "owls", gold = 0 })
  local given = 0

  function town.donate(entry)
    local docs, _, failure = client:transact({ entry, { guilds, "owls" } }, donate)
    assert(docs or failure.kind == "exhausted", failure and failure.message)
    given = given + (docs and 1 or 0)
    return docs ~= nil
  end

  function town.check()
    local taken, got = -database:sum("$gold"), assert(guilds:get("owls")).gold
    assert(taken == given and got == given, "the stored gold is not what the calls reported")
  end
  return town
end

local function measure_rate(town, callers, seconds)
  local stop, in_time = loop.now() + seconds, 0
  loop.together(callers, function(id)
    while loop.now() < stop do
      assert(town.donate { town.players, id }, "a transaction was exhausted")
      in_time = in_time + (loop.now() <= stop and 1 or 0)
    end
  end)
  town.check()
  return { rate = in_time / seconds }
end

local function compare_rates(setup)
  local town = open_town(setup)
  measure_rate(town, CALLERS, options.size(0.5, 0.1))
  local results = rounds.run(5, { CALLERS, 1 }, function(callers)
    return measure_rate(town, callers, options.duration(1))
  end)
  report.row {
    work = ("%d callers' `transact` that all touch one document, %s"):format(CALLERS, setup.name),
    unit = "/s",
    ours = results[CALLERS].rate,
    against = "one caller",
    theirs = results[1].rate,
    at_least = 1,
  }
end

local function trade_at_once(setup)
  local town, failed, slowest = open_town(setup), 0, 0
  local leases = acquire_all(town.players, CALLERS, {})
  loop.together(CALLERS, function(id)
    for _ = 1, TRADES do
      local began = loop.now()
      local is_done = town.donate(leases[id])
      failed, slowest = failed + (is_done and 0 or 1), math.max(slowest, loop.now() - began)
    end
    assert(leases[id]:release())
  end)
  town.check()
  local work = ("%d lease holders trade %d times each with one guild"):format(CALLERS, TRADES)
  report.row { work = work .. ": failed trades, " .. setup.name, ours = { failed }, at_most = 0 }
  report.row { work = work .. ": the slowest, " .. setup.name, unit = " s", ours = { slowest } }
end

Setup.each({ "replica-set" }, function(setup)
  compare_rates(setup)
  trade_at_once(setup)
end)
