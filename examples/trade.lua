-- A trade between two players: the sword and the gold both move, or neither does.
--
--   MONGODB_URI=mongodb://127.0.0.1/game lua examples/trade.lua
--
-- Transactions need a replica set; one node will do.
local occ = require "mongo_occ"

local client = assert(occ.connect(os.getenv("MONGODB_URI") or "mongodb://127.0.0.1/game"))
local players = client:collection("traders")

local function take(bag, item)
  for i, carried in ipairs(bag) do
    if carried == item then
      return table.remove(bag, i)
    end
  end
end

local function trade(offer)
  local entries = { { players, offer.seller }, { players, offer.buyer } }
  -- After a conflict this runs again, on fresh documents, so it must do nothing but edit them.
  return client:transact(entries, function(seller, buyer)
    if buyer.gold < offer.price then
      return nil, buyer.name .. " cannot afford the " .. offer.item
    elseif not take(seller.bag, offer.item) then
      return nil, seller.name .. " has no " .. offer.item
    end
    table.insert(buyer.bag, offer.item)
    seller.gold, buyer.gold = seller.gold + offer.price, buyer.gold - offer.price
  end, { once = offer.id, fingerprint = offer.item .. " for " .. offer.price })
end

local function show(offer)
  local docs, info, failure = trade(offer)
  if docs then
    print(offer.id .. ": " .. (info.replayed and "already done" or "done"))
  elseif failure.kind == "aborted" then
    print(offer.id .. ": " .. failure.reason)
  else
    error(failure.message)
  end
end

local ada = assert(players:insert { name = "Ada", gold = 10, bag = { "sword", "shield" } })._id
local bob = assert(players:insert { name = "Bob", gold = 100, bag = occ.array() })._id

local offer = { id = "offer 1", seller = ada, buyer = bob, item = "sword", price = 70 }
show(offer)
show(offer) -- A double click.
show { id = "offer 2", seller = ada, buyer = bob, item = "shield", price = 50 }

for _, player in ipairs(assert(players:get_many { ada, bob })) do
  print(("%s has %d gold and a %s"):format(player.name, player.gold, table.concat(player.bag)))
end
client:close()
