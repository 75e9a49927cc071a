-- The retry loop on lua-mongo. A fourth argument, "replace", writes the whole document back.
local clock = require "spec.support.clock"
local mongo = require "mongo"
local serve = require "bench.writers.serve"

local TIMEOUT = 15

local players = mongo.Client(arg[1]):getDefaultDatabase():getCollection("players")
local base, cap, replaces = tonumber(arg[2]), tonumber(arg[3]), arg[4] == "replace"
math.randomseed(math.floor(clock.now() * 1e6) % 2147483647)

local function attempt()
  local player = assert(players:findOne { _id = 1 }):value()
  local guard = { _id = 1, version = player.version }
  player.gold, player.version = player.gold + 1, player.version + 1
  -- Only a bulk operation tells whether its filter matched.
  local bulk = players:createBulkOperation()
  if replaces then
    bulk:replaceOne(guard, player)
  else
    bulk:updateOne(guard, { ["$set"] = { gold = player.gold, version = player.version } })
  end
  return assert(bulk:execute()):find("nMatched") == 1
end

serve("lua-mongo " .. mongo._VERSION, function(_, began)
  local retries = 0
  while not attempt() do
    if clock.now() >= began + TIMEOUT then
      return false, retries
    end
    clock.sleep(math.random() * math.min(cap, base * 2 ^ math.min(retries, 62)))
    retries = retries + 1
  end
  return true, retries
end)
