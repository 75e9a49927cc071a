-- A writer's process in blocking mode. Its argument is its settings, as JSON.
local Writer = require "spec.soak.writers.writer"
local clock = require "spec.support.clock"
local mix = require "spec.soak.writers.mix"
local occ = require "mongo_occ"

local settings = assert(occ.from_json(arg[1]))
math.randomseed(settings.seed)

local writer = Writer.new(settings, settings.name, clock.now)
local operations = mix.operations(settings.role, settings)
while not writer:is_stopped() do
  Writer.pick(operations)(writer)
  clock.sleep(math.random() * 0.004)
end
writer.client:close()
