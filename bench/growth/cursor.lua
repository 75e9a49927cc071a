-- Usage: cursor.lua URI. Reads every player through `client:cursor`.
local occ = require "mongo_occ"
local walk = require "bench.growth.walk"

local client = assert(occ.connect(arg[1]))
walk(function()
  return client:cursor { find = "players" }
end)
