-- The game's rules. A player's table stays in memory from login to logout, under a lease that saves
-- it in the background. Most commands return the player's gold, or nil and a message.
local occ = require "mongo_occ"

local game = {}

local GOLD_PER_PURCHASE = 500
local FAREWELLS = {
  handed_over = "you logged in elsewhere",
  lost = "this server lost you",
  unsaveable = "your last play could not be saved", -- players:unsaved(name) has it
}

local client, players, stalls, save_every
local online = {} -- this server's sessions, by name

function game.open(uri, seconds_between_saves)
  client = assert(occ.connect(uri, { host = "luv" }))
  players, stalls = client:collection("players"), client:collection("stalls")
  save_every = seconds_between_saves
end

-- If the player is online, here or on another server, that session saves and ends first.
function game.login(session, name)
  local lease, message = players:acquire(name, {
    create = { gold = 100, swords = 1 },
    save_every = save_every,
    on_end = function(_, why)
      online[name] = online[name] ~= session and online[name] or nil
      if why ~= "released" then
        session.kick(FAREWELLS[why])
      end
    end,
  })
  if not lease then
    return nil, message
  end
  session.lease, online[name] = lease, session
  return lease.doc.gold
end

function game.swords(session)
  return session.lease.doc.swords
end

function game.earn(session, amount)
  local player = session.lease.doc
  player.gold = player.gold + amount
  return player.gold
end

-- A payment provider may report an order twice, and to either server. Verify it before this call.
function game.purchase(session, order)
  local lease, update = session.lease, { ["$inc"] = { gold = GOLD_PER_PURCHASE } }
  local done, message = players:update(lease.doc._id, update, { once = order })
  if done then
    done, message = lease:save() -- brings the payment into the table now, for the reply
  end
  return done and lease.doc.gold, message
end

local function transact(entries, fn)
  local docs, message = client:transact(entries, fn)
  return docs and docs[1].gold, message
end

-- A trade on one server: one player offers a sword, the other accepts, and one transaction takes
-- both leases.
function game.offer(session, name, price)
  session.offer = { to = online[name], price = price }
  return online[name] and session.lease.doc.gold, "that player is not here"
end

function game.accept(session, name, price)
  local other = online[name]
  local offer = other ~= session and other and other.offer
  if not (offer and offer.to == session and offer.price == price) then
    return nil, "no such offer"
  end
  other.offer = nil
  return transact({ session.lease, other.lease }, function(me, seller)
    if me.gold < price or seller.swords < 1 then
      return nil, "not enough gold or swords"
    end
    me.gold, seller.gold = me.gold - price, seller.gold + price
    me.swords, seller.swords = me.swords + 1, seller.swords - 1
  end)
end

-- A sale to a player on any server: the sword waits in the seller's stall, so each step needs only
-- one lease. Buying from your own stall takes the sword back.
function game.sell(session, price)
  local lease = session.lease
  return transact({ lease, { stalls, lease.doc._id, create = {} } }, function(me, stall)
    if stall.price or me.swords < 1 then
      return nil, "you have no sword, or no room for it"
    end
    me.swords, stall.price = me.swords - 1, price
  end)
end

function game.buy(session, name, price)
  return transact({ session.lease, { stalls, name } }, function(me, stall)
    if stall.price ~= price or me.gold < price then
      return nil, "another price, or not enough gold"
    end
    me.gold, me.swords = me.gold - price, me.swords + 1
    occ.delete(stall)
    return occ.update(players, name, { ["$inc"] = { gold = price } }) -- reaches the seller's table
  end)
end

-- If this fails, the lease goes on saving the table, and hands it over at the next login.
function game.logout(session)
  session.offer = nil
  local released, message = session.lease:release()
  return released and session.lease.doc.gold, message
end

-- Saves and releases every player, in a few commands.
function game.close()
  return client:close()
end

return game
