-- Three game servers and a payer, and the record of when a server was dead or stopped.
local Fleet = require "spec.soak.fleet"
local clock = require "spec.support.clock"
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
  return Fleet.start(options, Game, { "server", "server", "server", "payer" })
end

-- Stops a server until its leases have expired, and mostly until others have taken them.
function Game:freeze_one()
  local writer, from = self.writers[math.random(SERVERS)], clock.now()
  writer.child:signal("STOP")
  clock.sleep(2 * world.TTL + math.random()) -- A waiter gives it a grace as long as the ttl.
  writer.child:signal("CONT")
  table.insert(writer.halts, { from = from, to = clock.now() })
end

return Game
