-- Moves goods between players. An agent has only its own player's table, so the goods wait in an
-- offer, and each step is one transaction of one agent. Whenever a process dies, they are in
-- exactly one place. The other player may be on this server, on another, or offline.
local occ = require "mongo_occ"
local store = require "store"

local client, players, offers = store.client, store.players, store.offers

local trade = {}

local function take(owner, goods)
  if owner[goods.kind] < goods.count then
    return nil, "not enough " .. goods.kind
  end
  owner[goods.kind] = owner[goods.kind] - goods.count
  return true
end

local function give(owner, goods)
  owner[goods.kind] = owner[goods.kind] + goods.count
end

-- `gives` and `wants` are goods, such as { kind = "potions", count = 2 }.
function trade.offer(lease, to, gives, wants)
  return client:transact({ lease }, function(me)
    local taken, message = take(me, gives)
    return taken and occ.insert(offers, { from = me._id, to = to, gives = gives, wants = wants }),
      message
  end)
end

function trade.accept(lease, id)
  return client:transact({ lease, { offers, id } }, function(me, offer)
    if offer.to ~= me._id then
      return nil, "that offer is not for you"
    end
    local taken, message = take(me, offer.wants)
    if not taken then
      return nil, message
    end
    give(me, offer.gives)
    occ.delete(offer)
    -- An update reaches the other player's table, wherever that is.
    return occ.update(
      players,
      offer.from,
      { ["$inc"] = { [offer.wants.kind] = offer.wants.count } }
    )
  end)
end

function trade.cancel(lease, id)
  return client:transact({ lease, { offers, id } }, function(me, offer)
    if offer.from ~= me._id then
      return nil, "that offer is not yours"
    end
    give(me, offer.gives)
    occ.delete(offer)
  end)
end

-- Every server changes the guild bank, so nobody keeps it in memory. Less than 0 withdraws.
function trade.deposit(lease, gold)
  local entries = { { store.guilds, "bank", create = { gold = 0 } }, lease } -- the busiest first
  return client:transact(entries, function(bank, me)
    if me.gold < gold or bank.gold < -gold then
      return nil, "not enough gold"
    end
    me.gold, bank.gold = me.gold - gold, bank.gold + gold
  end)
end

return trade
