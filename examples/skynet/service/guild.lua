-- The guild bank. Every server changes it, so nobody keeps it in memory.
local queue = require "skynet.queue"
local serve = require "serve"
local store = require "store"

local in_turn = queue() -- this server's transfers would only conflict with each other
local commands = {}

function commands.balance()
  local bank, message = store.guilds:get("bank")
  return bank and ("ok bank %d"):format(bank.gold) or "error " .. message
end

-- Gold leaves one document and enters the other together, or not at all.
local function move(name, holder, amount)
  local entries = { { store.players, name }, { store.guilds, "bank" } }
  return store.client:transact(entries, function(player, bank)
    if store.players:holder(player) ~= holder then
      return nil, "you logged in elsewhere" -- and may be spending this gold there
    elseif player.gold < amount or bank.gold < -amount then
      return nil, "not enough gold"
    end
    player.gold, bank.gold = player.gold - amount, bank.gold + amount
  end)
end

-- Returns "done", or the failure's kind and message.
function commands.transfer(name, holder, amount)
  local done, message, failure = in_turn(move, name, holder, amount)
  if done then
    return "done"
  end
  return failure.kind, message
end

serve(commands, function()
  assert(store.guilds:modify("bank", function() end, { create = { gold = 0 } }))
end)
