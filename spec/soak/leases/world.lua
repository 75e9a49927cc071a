-- What the game servers, the payer and the checker agree on.
--
-- A player is { _id, name, plays, payments, gold }. A play appends its id and earns 1 gold, and a
-- payment appends its id and brings PRICE. New players come every ERA, which keeps them small.
local layout = require "spec.soak.layout"
local occ = require "mongo_occ"

local world = { TTL = 1.5, SAVE_EVERY = 0.4, PRICE = 1000, COLLECTIONS = { "plain", "proven" } }

local ERA, SLOTS = 15, 5
-- With a rule for `plays`, nothing but the fence keeps a former holder's plays out.
local RULES = { gold = "sum", plays = "items" }

function world.open(client)
  local collections = {}
  for _, name in ipairs(world.COLLECTIONS) do
    local options = { receipts = layout.COLLECTIONS[name].receipts, merge = RULES }
    collections[name] = client:collection(name, options)
  end
  return collections
end

-- The collection and the key of one of the present players.
function world.pick(time)
  return world.COLLECTIONS[math.random(#world.COLLECTIONS)],
    layout.key(time / ERA, math.random(SLOTS))
end

function world.blank(key)
  return { _id = key, name = key, plays = occ.array(), payments = occ.array(), gold = 0 }
end

return world
