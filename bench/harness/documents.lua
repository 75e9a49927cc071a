-- The documents that the benchmarks work on.
local occ = require "mongo_occ"

local documents = {}

function documents.item(i)
  local name = "item " .. i
  return { id = 100000 + i, name = name, count = i % 99, bound = i % 3 == 0, wear = i + 0.5 }
end

-- A small player; or, given `items`, one with that many five-field items in its bag.
function documents.player(items)
  local player = { _id = 1, name = "Ada", level = 12, gold = 0, bag = items and {} }
  for i = 1, items or 0 do
    player.bag[i] = documents.item(i)
  end
  return player
end

-- A function from an id to such a player, at version 1.
function documents.players(items)
  return function(id)
    local player = documents.player(items)
    player._id, player.version = id, 1
    return player
  end
end

-- A player who is a tenant's only one, with a value of each of these types.
documents.TYPES =
  { _id = "integer", joined = "date", guild = "object_id", spent = "decimal", badges = "array" }

function documents.tenant_of(id)
  return "tenant " .. id
end

function documents.tenants_player(id)
  local player = documents.players()(id)
  player.tenant, player.joined = documents.tenant_of(id), occ.date("2024-01-31")
  player.guild, player.spent, player.badges = occ.object_id(), occ.decimal("19.90"), { "first" }
  return player
end

function documents.add_gold(player)
  player.gold = player.gold + 1
end

function documents.same(a, b)
  if type(a) ~= "table" or type(b) ~= "table" then
    return a == b
  end
  for key, value in pairs(a) do
    if not documents.same(value, b[key]) then
      return false
    end
  end
  for key in pairs(b) do
    if a[key] == nil then
      return false
    end
  end
  return true
end

return documents
