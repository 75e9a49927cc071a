-- bench/growth/cursor.lua on lua-mongo.
local mongo = require "mongo"
local walk = require "bench.growth.walk"

local players = mongo.Client(arg[1]):getDefaultDatabase():getCollection("players")
walk(function()
  return players:find({}):iterator()
end)
