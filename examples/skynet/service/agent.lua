-- One player. Play changes a table in memory; the lease saves it in the background, and merges
-- into it what others have written. It is the same table from login to logout.
local occ = require "mongo_occ"
local players = require("store").players
local serve = require "serve"
local skynet = require "skynet"

local TTL = tonumber(os.getenv("GAME_TTL") or 30)
local SAVE_EVERY = tonumber(os.getenv("GAME_SAVE_EVERY") or 10)
local HUNTS_A_DAY, LOOT, POTION_PRICE = 100, 10, 30
local FAREWELLS = { handed_over = "you logged in elsewhere", lost = "this server lost you" }

local lease, player, connection, stopped

local function stop(why)
  stopped = true
  skynet.send(".login", "lua", "kick", connection, why)
end

-- What a player can do. Each returns the reply.
local actions = {}

function actions.me()
  local status = "ok gold %d, hunts %d, potions %d, mail %d"
  return status:format(player.gold, player.hunts, player.potions, #player.mail)
end

function actions.hunt()
  if player.hunts >= HUNTS_A_DAY then
    return "error come back tomorrow"
  end
  player.gold, player.hunts = player.gold + LOOT, player.hunts + 1
  return actions.me()
end

function actions.buy()
  if player.gold < POTION_PRICE then
    return "error not enough gold"
  end
  player.gold, player.potions = player.gold - POTION_PRICE, player.potions + 1
  return actions.me()
end

function actions.claim()
  local letter = table.remove(player.mail, 1)
  if not letter then
    return "error no mail"
  end
  player.gold = player.gold + letter.gold
  return actions.me()
end

-- The guild service changes the stored player, so save before it, and again to merge its change.
local function transfer(amount)
  local saved, message = lease:save()
  if not saved then
    return "error " .. message
  end
  local kind, refusal =
    skynet.call(".guild", "lua", "transfer", player._id, players:holder(player), amount)
  if kind == "refused" then
    return "error " .. refusal
  elseif kind == "unknown" or not lease:save() then
    stop("log in again") -- the table may show gold that has gone to the bank
    return "error the transfer is not confirmed"
  end
  return actions.me()
end

function actions.deposit(amount)
  return amount and transfer(amount) or "error how much?"
end

function actions.withdraw(amount)
  return amount and transfer(-amount) or "error how much?"
end

function actions.bank()
  return skynet.call(".guild", "lua", "balance")
end

function actions.top()
  local rows = {}
  for i, row in ipairs(assert(occ.unpack(skynet.call(".leaderboard", "lua", "top")))) do
    rows[i] = ("%s %d (since %s)"):format(row._id, row.gold, tostring(row.joined):sub(1, 10))
  end
  return "ok " .. table.concat(rows, ", ")
end

-- What the login service calls.
local commands = {}

function commands.enter(name, fd)
  local message
  connection = fd
  lease, message = players:acquire(name, {
    create = {
      gold = 100,
      hunts = 0,
      potions = 0,
      mail = occ.array(),
      day = os.date("!%Y-%m-%d"),
      joined = occ.date_ms(),
    },
    ttl = TTL,
    save_every = SAVE_EVERY,
    timeout = TTL + 5, -- long enough to outwait a server that has crashed
    name = ("port %s, agent %x"):format(skynet.getenv("port"), skynet.self()),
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
    on_error = function(_, failure)
      skynet.error("a background save failed:", failure.message)
    end,
  })
  if not lease then
    return false, "error " .. message
  end
  player = lease.doc
  return not player.banned, player.banned and "error you are banned" or actions.me()
end

function commands.play(line)
  if stopped or not lease:is_held() then
    return "error not now"
  end
  local name, digits = line:match("^(%a+) *(%d*)%s*$")
  local action = actions[name]
  return action and #digits <= 9 and action(tonumber(digits)) or "error bad command"
end

-- Returns whether all play was saved. A release that fails keeps the lease, so it can be repeated.
local function release()
  for _ = 1, 3 do
    local released, message, failure = lease:release()
    if released then
      return true
    end
    skynet.error(message)
    if failure.kind == "lease_lost" then
      break
    end
  end
  skynet.error("not saved:", occ.to_json(player))
  return false
end

-- The agent must not exit before this: its last save would end with it.
function commands.leave()
  local saved = not lease or release()
  skynet.fork(skynet.exit)
  return saved
end

serve(commands)
