-- Keeps one document busy. The others change seldom, so that no later change hides a missed one.
local Writer = require "spec.soak.writers.writer"
local clock = require "spec.support.clock"
local occ = require "mongo_occ"
local world = require "spec.soak.changes.world"

local settings = assert(occ.from_json(arg[1]))
math.randomseed(settings.seed)

local writer = Writer.new(settings, settings.name, clock.now)
local coll = world.collection(writer.client)
while not writer:is_stopped() do
  local key = math.random() < 0.03 and tostring(math.random(world.QUIET)) or world.BUSY
  local call, _, opts = writer:begin(writer:new_call("update", world.COLLECTION, { key }), 6)
  opts.create = { name = key }
  local doc, _, failure = coll:update(key, { ["$inc"] = { n = 1 } }, opts)
  call.total = doc and doc.version
  writer:finish(call, failure, {})
  clock.sleep(math.random() * 0.01)
end
writer.client:close()
