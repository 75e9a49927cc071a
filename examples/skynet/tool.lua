-- Payments and support, from another process. They need not know whether the player is online.
local occ = require "mongo_occ"
local players = require("store").players

local USAGE = "usage: tool.lua pay NAME GOLD ORDER | ban NAME | unsaved NAME"

local function fail(message)
  io.stderr:write(message, "\n")
  os.exit(1)
end

local function amount(text)
  return tonumber((text or ""):match("^%d%d?%d?%d?%d?%d?$") or fail(USAGE))
end

local commands = {}

-- A payment provider may report an order twice. `once` pays it once, and refuses another amount.
function commands.pay(name, gold, order)
  local update = { ["$inc"] = { gold = amount(gold) } }
  return players:update(name, update, { once = order or fail(USAGE), fingerprint = gold })
end

function commands.ban(name)
  return players:update(name, { ["$set"] = { banned = true } })
end

-- The tables of leases that ended as "unsaveable", from which support can make good the loss.
function commands.unsaved(name)
  local tables, infos = players:unsaved(name)
  for i, kept in ipairs(tables or fail(infos)) do
    print(occ.to_json(kept), infos[i].reason)
  end
  return players:get(name)
end

local command = arg[2] and commands[arg[1]] or fail(USAGE)
local player, message = command(arg[2], arg[3], arg[4])
local holder = players:holder(player or fail(message))
print(("ok, %s is %s"):format(player._id, holder and "online" or "offline"))
