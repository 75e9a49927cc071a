-- The game's rules. A player's table stays in memory from login to logout, under a lease that saves
-- it in the background. Each command returns the player's gold, or nil and a message.
local occ = require "mongo_occ"

local game = {}

local GOLD_PER_PURCHASE = 500

local client, players, save_every

function game.open(uri, seconds_between_saves)
  client = assert(occ.connect(uri, { host = "luv", timeout = 5 }))
  players = client:collection("players", { merge = { gold = "sum" } })
  save_every = seconds_between_saves
end

-- If the player is online, here or on another server, that session saves and ends first.
function game.login(session, name)
  local lease, message = players:acquire(name, {
    create = { gold = 100 },
    save_every = save_every,
    timeout = 35, -- long enough to outwait a server that has crashed
    on_end = function(_, why)
      if why ~= "released" then
        session.kick(why == "handed_over" and "you logged in elsewhere" or "this server lost you")
      end
    end,
  })
  session.lease = lease
  return lease and lease.doc.gold, message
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
    done, message = lease:save() -- merges the payment into the player's table
  end
  return done and lease.doc.gold, message
end

-- If this fails, the lease goes on saving the table, and hands it over at the next login.
function game.logout(session)
  local released, message = session.lease:release()
  return released and session.lease.doc.gold, message
end

-- Saves and releases every player, in a few commands.
function game.close()
  return client:release_all()
end

return game
