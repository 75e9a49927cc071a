-- Usage: waiters.lua URI COUNT PLAYERS. That many coroutines under luv each add gold to one of
-- that many players, all at once. Prints what that cost.
local cost = require "bench.growth.cost"
local documents = require "bench.harness.documents"
local occ = require "mongo_occ"
local uv = require "luv"

local client = assert(occ.connect(arg[1], { host = "luv", timeout = 120 }))
local players = client:collection("players")
local count, spread = tonumber(arg[2]), tonumber(arg[3])
local successes = 0

local function wait(id)
  assert(players:modify(id, documents.add_gold))
  successes = successes + 1
end

local function crowd(size)
  local expected = successes + size
  for i = 1, size do
    coroutine.wrap(wait)(i % spread + 1)
  end
  uv.run()
  assert(successes == expected, "some waiters never finished")
end

-- Threads and connections start on demand, and are not part of the growth.
crowd(64)
cost(function()
  crowd(count)
end)
require("bench.harness.database").open(arg[1]):check("the waiters", successes)
client:close()
