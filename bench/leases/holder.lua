-- Usage: holder.lua URI TTL. Holds player 1 under luv until it is killed, with one gold unsaved.
local documents = require "bench.harness.documents"
local loop = require "bench.harness.loop"
local occ = require "mongo_occ"

local players = assert(occ.connect(arg[1], { host = "luv" })):collection("players")

loop.together(1, function()
  local lease = assert(players:acquire(1, { ttl = tonumber(arg[2]), save_every = false }))
  documents.add_gold(lease.doc)
  print("held")
  io.stdout:flush()
  loop.sleep(600)
  assert(not lease:is_held(), "nobody took the player")
end)
