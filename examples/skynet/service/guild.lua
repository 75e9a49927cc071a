-- The guild bank. Every server changes it, so nobody keeps it in memory.
local queue = require "skynet.queue"
local serve = require "serve"
local skynet = require "skynet"
local store = require "store"

local PATIENCE = 5 -- seconds for a transfer, with its wait in the queue

local in_turn = queue() -- this server's transfers would only conflict with each other
local commands = {}

function commands.balance()
  local bank, message = store.guilds:get("bank")
  return bank and ("ok bank %d"):format(bank.gold) or "error " .. message
end

-- Gold leaves one document and enters the other together, or not at all.
local function move(name, holder, amount, deadline)
  local timeout = deadline - skynet.time()
  if timeout < PATIENCE / 2 then
    return nil, "the bank is busy"
  end
  local entries = { { store.players, name }, { store.guilds, "bank" } }
  return store.client:transact(entries, function(player, bank)
    if store.players:holder(player) ~= holder then
      return nil, "you logged in elsewhere" -- and may be spending this gold there
    elseif player.gold < amount or bank.gold < -amount then
      return nil, "not enough gold"
    end
    player.gold, bank.gold = player.gold - amount, bank.gold + amount
  end, { timeout = timeout, while_leased = true })
end

-- Returns "done"; or "refused" or "unknown", and a message.
function commands.transfer(name, holder, amount)
  local done, message, failure = in_turn(move, name, holder, amount, skynet.time() + PATIENCE)
  if done then
    return "done"
  end
  return failure and failure.kind == "unknown" and "unknown" or "refused", message
end

serve(commands, function()
  assert(store.guilds:modify("bank", function() end, { create = { gold = 0 } }))
end)
