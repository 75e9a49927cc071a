-- Three game servers and a payer, and the record of when a server was dead or stopped.
local Fleet = require "spec.soak.fleet"
local clock = require "spec.support.clock"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local world = require "spec.soak.leases.world"

local Game = setmetatable({}, { __index = Fleet })
Game.__index = Game

local SERVERS = 3

function Game:start_blocking(role)
  local settings = self:settings(role, role)
  local script = process.path("spec/soak/leases/" .. role .. ".lua")
  local writer = { role = role, journals = {}, halts = {} }
  writer.child = process.lua { script, occ.to_json(settings) }
  self:follow(writer, settings.name)
  return writer
end

function Game.start(options)
  return Fleet.start(options, Game, { "server", "server", "server", "payer" })
end

-- Stops a server until its leases have expired, and mostly until others have taken them.
function Game:freeze_one()
  local writer, from = self.writers[math.random(SERVERS)], clock.now()
  writer.child:signal("STOP")
  clock.sleep(world.TTL + math.random())
  writer.child:signal("CONT")
  table.insert(writer.halts, { from = from, to = clock.now() })
end

return Game
