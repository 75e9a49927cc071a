-- A call with a new `once` key, on a document that has seen 100,000 keys and on new ones.
local Setup = require "bench.harness.setup"
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

local SEEN, CALLS = options.size(100000, 1000), options.size(480, 96)
-- A new document takes no more keys than this, so it is never trimmed.
local FEW = 8
local OLD = 1

local function add_gold(player)
  player.gold = player.gold + 1
end

local WAYS = {
  modify = function(players, id, opts)
    return players:modify(id, add_gold, opts)
  end,
  update = function(players, id, opts)
    return players:update(id, { ["$inc"] = { gold = 1 } }, opts)
  end,
}

Setup.each({ "replica-set" }, function(setup)
  local count = options.rounds or options.size(7, 1)
  local database, keys, newest = setup:database(), 0, OLD
  local players = database:fill(1 + 2 * count * CALLS / FEW).players
  local function pay(way, coll, id)
    keys = keys + 1
    assert(not select(2, assert(WAYS[way](coll, id, { once = "order-" .. keys }))).replayed)
  end

  -- The history is not timed, so it need not wait for the journal.
  local hasty = db.connect(setup.server:uri(database.client.db, { w = 1, journal = false }))
  local history = hasty:collection("players")
  for _ = 1, SEEN do
    pay("update", history, OLD)
  end
  assert(select(2, WAYS.update(players, OLD, { once = "order-1" })).replayed)

  for _, way in ipairs { "modify", "update" } do
    local results = rounds.run(count, { "old", "new" }, function(age)
      local began = clock.now()
      for i = 0, CALLS - 1 do
        newest = newest + (age == "new" and i % FEW == 0 and 1 or 0)
        pay(way, players, age == "old" and OLD or newest)
      end
      return { milliseconds = (clock.now() - began) * 1000 / CALLS }
    end)
    report.row {
      work = ("`%s` with `once` after %s keys, %s"):format(way, report.number(SEEN), setup.name),
      ours = results.old.milliseconds,
      unit = " ms",
      against = "a new document",
      theirs = results.new.milliseconds,
      at_most = 2,
    }
  end
  database:check("once", keys)
end)
