-- One contender's database: `uri`, `client`, and the collection `players`.
local db = require "spec.support.db"
local documents = require "bench.harness.documents"
local occ = require "mongo_occ"

local Database = {}
Database.__index = Database

local INSERTS_AT_ONCE = 2000

function Database.open(uri, host)
  local client = db.connect(uri, { timeout = 600, host = host })
  return setmetatable(
    { uri = uri, client = client, players = client:collection("players") },
    Database
  )
end

-- Stores the players `make(1)` to `make(count)`. By default they are small, and at version 1.
function Database:fill(count, make)
  make = make or documents.players()
  for first = 1, count, INSERTS_AT_ONCE do
    local batch = {}
    for id = first, math.min(first + INSERTS_AT_ONCE - 1, count) do
      batch[#batch + 1] = make(id)
    end
    local reply = assert(self.client:command(occ.ordered("insert", "players", "documents", batch)))
    assert(reply.n == #batch, "some players were not stored")
  end
  return self
end

-- The server's sum of an aggregation expression over all the players.
function Database:sum(expression)
  local pipeline = { { ["$group"] = { _id = 0, sum = { ["$sum"] = expression } } } }
  local command = occ.ordered("aggregate", "players", "pipeline", pipeline, "cursor", {})
  return assert(self.client:command(command)).cursor.firstBatch[1].sum
end

-- Raises unless each of `who`'s successes left one gold and one step of a version.
function Database:check(who, successes)
  local gold, steps = self:sum("$gold"), self:sum { ["$subtract"] = { "$version", 1 } }
  if gold ~= successes or steps ~= successes then
    local message = "%s reported %d successes, but left %d gold and %d version steps"
    error(message:format(who, successes, gold, steps), 0)
  end
end

return Database
