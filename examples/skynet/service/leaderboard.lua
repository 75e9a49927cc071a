-- The three richest players, as last saved.
local occ = require "mongo_occ"
local players = require("store").players
local serve = require "serve"
local skynet = require "skynet"

local QUERY = { sort = { gold = -1 }, limit = 3, fields = { "gold", "joined" } }

local top = {}
local commands = {}

-- `joined` is a date, which skynet.call cannot carry by itself.
function commands.top()
  return assert(occ.pack(top))
end

serve(commands, function()
  assert(players:create_index { gold = -1 })
  skynet.fork(function()
    while true do
      top = players:find({ banned = { ["$ne"] = true } }, QUERY) or top
      skynet.sleep(100)
    end
  end)
end)
