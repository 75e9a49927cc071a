-- A process that changes players, whether or not they are online. Its argument is its settings.
--
-- A call that returns a player gets `sighted`, the last play in that stored copy. A write that is
-- computed from the stored copy gets the `version` that it made, and `found`, its log's length.
local Writer = require "spec.soak.writers.writer"
local clock = require "spec.support.clock"
local occ = require "mongo_occ"
local world = require "spec.soak.leases.world"

local settings = assert(occ.from_json(arg[1]))
math.randomseed(settings.seed)

local writer = Writer.new(settings, settings.name, clock.now)
local client = writer.client
local players, guilds = client:collection(world.PLAYERS), client:collection(world.GUILDS)

local function new_deed(op, amount, ...)
  return { op = op, id = writer:new_id(), amount = amount, keys = { ... } }
end

local function note_sighting(call, doc, _, failure)
  if doc then
    local place = #doc.log
    while place > 0 and not doc.log[place]:find("/") do
      place = place - 1
    end
    call.sighted = doc.log[place] or "none"
    writer.journal:write(call, { "sighted" })
  end
  return failure
end

local function note_computed(call, doc, info, failure)
  if doc and not (info and info.replayed) then
    call.version, call.found = doc.version, #doc.log
    writer.journal:write(call, { "version", "found" })
  end
  return failure
end

local function send_operators(call, opts)
  local key = call.keys[1]
  return note_sighting(call, players:update(key, world.operators(call, key), opts))
end

local function stored_item(key)
  local doc = players:get(key, { timeout = 1 })
  return doc and world.any_item(doc)
end

local function gift(key)
  local deed = new_deed("gift", math.random(20), key)
  deed.gets = math.random(3) == 1 and deed.id .. "#" or nil
  world.order(writer, deed, send_operators)
end

-- By now the player may have sold the item, and then nothing is taken.
local function confiscate(key)
  local deed = new_deed("confiscate", 0, key)
  deed.gives = stored_item(key)
  world.order(writer, deed, send_operators)
end

local function reset(key)
  local deed = new_deed("reset", 0, key)
  local opts, filter = world.begin(writer, deed), { era = world.blank(key).era }
  local _, _, failure = players:update_many(filter, world.operators(deed, key), opts)
  writer:finish(deed, failure, {})
end

local function tax(key)
  world.order(writer, new_deed("tax", -math.random(80), key), function(call, opts)
    local function edit(doc)
      return world.edit(call)(doc)
    end
    return note_computed(call, players:modify(key, edit, opts))
  end)
end

local function fine(key)
  local deed = new_deed("fine", -math.random(80), key)
  local opts, filter = world.begin(writer, deed), { _id = key, gold = { ["$gte"] = -deed.amount } }
  local failure =
    note_computed(deed, players:update_first(filter, world.operators(deed, key), opts))
  writer:finish(deed, failure, {})
end

local function guild_entry(key)
  return { guilds, key, create = world.blank(key) }
end

-- A guild pays a player.
local function grant(key)
  local guild = world.pick_guild(clock.now())
  world.order(writer, new_deed("grant", math.random(10), key, guild), function(call, opts)
    local edit = world.edit_and_send(call, players, key)
    return (select(3, client:transact({ guild_entry(guild) }, edit, opts)))
  end)
end

-- Sells a player's item to a guild.
local function auction(key)
  local guild = world.pick_guild(clock.now())
  local deed = new_deed("auction", math.random(10), key, guild)
  deed.gives = stored_item(key)
  world.order(writer, deed, function(call, opts)
    local entries = { { players, key }, guild_entry(guild) }
    local docs, info, failure = client:transact(entries, world.edit(call), opts)
    return note_computed(call, docs and docs[1], info, failure)
  end)
end

local jobs = { gift, gift, gift, gift, gift, gift, confiscate, reset, tax, fine }
for _, job in ipairs(settings.standalone and {} or { grant, grant, auction }) do
  table.insert(jobs, job)
end
while not writer:is_stopped() do
  Writer.pick(jobs)(world.pick_player(clock.now()))
  clock.sleep(0.08 * math.random())
end
client:close()
