-- What the game servers, the tools and the checker agree on.
--
-- A player or a guild is { _id, name, era, log, gold, items, hunts }. Whatever changes one is a
-- deed, which appends its id to `log` and is journalled first, with:
--   keys          its document, and for a transaction the other party, who gets the opposite
--   amount        the gold that it brings
--   gets, gives   an item that comes, and one that goes
-- New players and guilds come every ERA, which keeps them small.
local layout = require "spec.soak.layout"
local occ = require "mongo_occ"

local world = { TTL = 1.5, SAVE_EVERY = 0.4, PLAYERS = "plain", GUILDS = "plain_bank" }

local ERA, PLAYERS, GUILDS = 15, 16, 2

function world.era(time)
  return math.floor(time / ERA) % 1000000
end

function world.pick_player(time)
  return layout.key(time / ERA, math.random(PLAYERS))
end

function world.pick_guild(time)
  return "guild" .. layout.key(time / ERA, math.random(GUILDS))
end

function world.blank(key)
  local doc = { _id = key, name = key, era = tonumber(key:match("%d+")), gold = 100, hunts = 0 }
  doc.log, doc.items = occ.array(), occ.array { key .. "#1", key .. "#2", key .. "#3" }
  return doc
end

function world.any_item(doc)
  return doc.items[1] and doc.items[math.random(#doc.items)]
end

local function place_of(list, wanted)
  for place, value in ipairs(list) do
    if value == wanted then
      return place
    end
  end
end

-- What a deed does to the document of `key`: the gold, the item that comes and the one that goes.
function world.share(deed, key)
  if key == deed.keys[2] then
    return -(deed.amount or 0), deed.gives, deed.gets
  end
  return deed.amount or 0, deed.gets, deed.gives
end

function world.can_afford(deed, doc)
  local gold, _, goes = world.share(deed, doc.name)
  return doc.gold + gold >= 0 and (not goes or place_of(doc.items, goes) ~= nil)
end

function world.apply(deed, doc)
  local gold, comes, goes = world.share(deed, doc.name)
  doc.gold, doc.items[#doc.items + 1] = doc.gold + gold, comes
  if goes and place_of(doc.items, goes) then
    table.remove(doc.items, place_of(doc.items, goes))
  end
  doc.hunts = deed.op == "reset" and 0 or doc.hunts + (deed.op == "hunt" and 1 or 0)
  table.insert(doc.log, deed.id)
end

-- The function for `transact` that does a deed, if all its documents can afford it.
function world.edit(deed)
  return function(...)
    for _, doc in ipairs { ... } do
      if not world.can_afford(deed, doc) then
        return nil, "cannot afford it"
      end
      world.apply(deed, doc)
    end
  end
end

-- The same deed as update operators.
function world.operators(deed, key)
  local gold, comes, goes = world.share(deed, key)
  return {
    ["$push"] = { log = deed.id, items = comes },
    ["$inc"] = { gold = gold },
    ["$pull"] = goes and { items = goes },
    ["$set"] = deed.op == "reset" and { hunts = 0 } or nil,
  }
end

-- The function for `transact` that does a deed to its one entry, and sends `key` the other half.
function world.edit_and_send(deed, players, key)
  return function(doc)
    local _, refusal = world.edit(deed)(doc)
    return not refusal and occ.update(players, key, world.operators(deed, key)) or nil, refusal
  end
end

-- Journals a deed, and returns the options for its call.
function world.begin(writer, deed, timeout)
  deed.collection = world.PLAYERS
  return (select(3, writer:begin(deed, timeout)))
end

-- Makes `send(deed, opts)`, which returns a failure or nil. Half of the deeds have a `once` key.
-- They are sent again after `unknown`, and now and then after a success, as a provider's order is.
function world.order(writer, deed, send)
  local once = math.random(2) == 1 and deed.id or nil
  for _ = 1, 4 do
    local call = {}
    for name, value in pairs(deed) do
      call[name] = value
    end
    local opts = world.begin(writer, call)
    opts.once = once
    writer:finish(call, send(call, opts), {})
    if
      not (once and (call.outcome == "unknown" or call.outcome == "ok" and math.random(4) == 1))
    then
      return
    end
  end
end

return world
