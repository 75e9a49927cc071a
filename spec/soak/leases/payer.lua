-- A process that pays players, whether or not they are online. Its argument is its settings.
local Writer = require "spec.soak.writers.writer"
local clock = require "spec.support.clock"
local occ = require "mongo_occ"
local world = require "spec.soak.leases.world"

local settings = assert(occ.from_json(arg[1]))
math.randomseed(settings.seed)

local writer = Writer.new(settings, settings.name, clock.now)
local collections = world.open(writer.client)

local function by_update(collection, key)
  local call, _, opts = writer:begin(writer:new_call("update", collection, { key }))
  local update = { ["$inc"] = { gold = world.PRICE }, ["$push"] = { payments = call.id } }
  writer:finish(call, select(3, collections[collection]:update(key, update, opts)), {})
end

-- An order is sent until it succeeds, and now and then once more, as payment providers do.
local function by_modify(collection, key)
  local id = writer:new_id()
  repeat
    local call, _, opts =
      writer:begin { op = "modify", id = id, collection = collection, keys = { key } }
    opts.once, opts.create, opts.while_leased = id, world.blank(key), true
    local doc, _, failure = collections[collection]:modify(key, function(player)
      table.insert(player.payments, id)
      player.gold = player.gold + world.PRICE
    end, opts)
    writer:finish(call, not doc and failure or nil, {})
  until doc and math.random(4) > 1
end

while not writer:is_stopped() do
  local collection, key = world.pick(clock.now())
  local pay = math.random(2) == 1 and by_modify or by_update
  pay(collection, key)
  clock.sleep(0.04 * math.random())
end
writer.client:close()
