-- One player. Play changes a table in memory; the lease saves it in the background, and brings
-- into it what others have sent. It is the same table from login to logout.
local occ = require "mongo_occ"
local serve = require "serve"
local skynet = require "skynet"
local store = require "store"
local trade = require "trade"

local HUNTS_A_DAY, LOOT, POTION_PRICE = 100, 10, 30
local GOODS = { gold = true, potions = true, swords = true }
local NUMBER = "(%d%d?%d?%d?%d?%d?)"
local ARGUMENTS = {
  offer = "([%w_]+) " .. NUMBER .. " (%a+) for " .. NUMBER .. " (%a+)",
  accept = "(%w+)",
  cancel = "(%w+)",
  deposit = NUMBER,
  withdraw = NUMBER,
}
local FAREWELLS = {
  handed_over = "you logged in elsewhere",
  lost = "this server lost you",
  unsaveable = "your last play could not be saved", -- `tool.lua unsaved NAME` shows it
}

local lease, player, connection, stopped

local function stop(why)
  stopped = true
  skynet.send(".login", "lua", "kick", connection, why)
end

-- What a player can do. Each returns a true value, or nil and a message. Text is the reply.
local actions = {}

function actions.me()
  local status = "gold %d, potions %d, swords %d"
  return status:format(player.gold, player.potions, player.swords)
end

function actions.hunt()
  local today = os.date("!%Y-%m-%d")
  if player.day < today then -- so no job has to reset everybody at midnight
    player.day, player.hunts = today, 0
  elseif player.hunts >= HUNTS_A_DAY then
    return nil, "come back tomorrow"
  end
  player.gold, player.hunts = player.gold + LOOT, player.hunts + 1
  return true
end

function actions.buy()
  if player.gold < POTION_PRICE then
    return nil, "not enough gold"
  end
  player.gold, player.potions = player.gold - POTION_PRICE, player.potions + 1
  return true
end

function actions.offer(to, count, kind, price, currency)
  if not (GOODS[kind] and GOODS[currency]) then
    return nil, "no such goods"
  end
  local gives = { kind = kind, count = tonumber(count) }
  return trade.offer(lease, to, gives, { kind = currency, count = tonumber(price) })
end

function actions.offers()
  local mine = { ["$or"] = { { to = player._id }, { from = player._id } } }
  local rows, message = store.offers:find(mine, { limit = 20 })
  for i, offer in ipairs(rows or {}) do
    local gives, wants = offer.gives, offer.wants
    local terms = ("%d %s for %d %s"):format(gives.count, gives.kind, wants.count, wants.kind)
    rows[i] = ("%s %s to %s: %s"):format(offer._id, offer.from, offer.to, terms)
  end
  return rows and table.concat(rows, ", "), message
end

function actions.accept(id)
  return trade.accept(lease, id)
end

function actions.cancel(id)
  return trade.cancel(lease, id)
end

function actions.deposit(gold)
  return trade.deposit(lease, tonumber(gold))
end

function actions.withdraw(gold)
  return trade.deposit(lease, -tonumber(gold))
end

function actions.top()
  local rows = {}
  for i, row in ipairs(assert(occ.unpack(skynet.call(".leaderboard", "lua", "top")))) do
    rows[i] = ("%s %d (since %s)"):format(row._id, row.gold, tostring(row.joined):sub(1, 10))
  end
  return table.concat(rows, ", ")
end

-- What the login service calls.
local commands = {}

function commands.enter(name, fd)
  local message
  connection = fd
  lease, message = store.players:acquire(name, {
    create = { gold = 100, potions = 0, swords = 1, hunts = 0, day = "", joined = occ.date_ms() },
    ttl = tonumber(os.getenv("GAME_TTL") or ""), -- the tour shortens these two
    save_every = tonumber(os.getenv("GAME_SAVE_EVERY") or ""),
    on_end = function(_, why)
      if why ~= "released" then
        stop(FAREWELLS[why])
      end
    end,
    on_change = function(changed)
      if changed.doc.banned then
        stop("you are banned")
      end
    end,
  })
  if not lease then
    return false, "error " .. message
  end
  player = lease.doc
  return not player.banned, player.banned and "error you are banned" or "ok " .. actions.me()
end

function commands.play(line)
  if stopped or not lease:is_held() then
    return "error not now"
  end
  local name, text = line:match("^(%a*)%s*(.-)%s*$")
  local pattern = "^" .. (ARGUMENTS[name] or "") .. "$"
  if not (actions[name] and text:find(pattern)) then
    return "error bad command"
  end
  local result, message = actions[name](text:match(pattern))
  if not result then
    return "error " .. message
  end
  return "ok " .. (type(result) == "string" and result or actions.me())
end

-- Returns whether all play was saved. The table ends with the agent, so this sits out an outage.
local function release()
  local released, _, failure = lease:release()
  if failure and (failure.kind == "unavailable" or failure.kind == "unknown") then
    skynet.sleep(100)
    return release()
  end
  return released
end

function commands.leave()
  local saved = not lease or release()
  skynet.fork(skynet.exit)
  return saved
end

serve(commands)
