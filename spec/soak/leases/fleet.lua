-- Three game servers and two tools, and the record of when a server was stopped or told to end.
local Fleet = require "spec.soak.fleet"
local clock = require "spec.support.clock"
local scratch = require "spec.support.scratch"
local world = require "spec.soak.leases.world"

local Game = setmetatable({}, { __index = Fleet })
Game.__index = Game

local SERVERS = 3

function Game:start_blocking(role)
  local writer = self:start_script("leases/" .. role .. ".lua", self:settings(role, role))
  writer.halts = {}
  return writer
end

function Game.start(options)
  return Fleet.start(options, Game, { "server", "server", "server", "tool", "tool" })
end

-- Stops a server until its leases have expired, and mostly until others have taken them.
function Game:freeze_one()
  local writer, from = self.writers[math.random(SERVERS)], clock.now()
  writer.child:signal("STOP")
  clock.sleep(2 * world.TTL + math.random()) -- A waiter gives it a grace as long as the ttl.
  writer.child:signal("CONT")
  table.insert(writer.halts, { from = from, to = clock.now() })
end

-- Has a server end with its players online, and starts another in its place.
function Game:retire_one()
  local place = math.random(SERVERS)
  local writer = self.writers[place]
  writer.retired = clock.now()
  scratch.write(writer.journals[1] .. ".retire", "")
  table.insert(self.guests, writer)
  self.writers[place] = self:start_blocking("server")
end

-- Adds to a history, by stay: the tables that were `kept`, and the leases that are `still_held`.
function Game.inspect(_, stage, history)
  local players = stage.client:collection(world.PLAYERS)
  history.kept, history.still_held = {}, {}
  for key in pairs(history.stored[world.PLAYERS]) do
    local tables, infos = assert(players:unsaved(key))
    for i, info in ipairs(infos) do
      history.kept[info.holder] = { log = tables[i].log, reason = info.reason }
    end
    local holder = players:holder(assert(players:get(key)))
    if holder then
      history.still_held[holder] = true
    end
  end
end

return Game
