-- A game server's process. Its argument is its settings, as JSON.
--
-- A stay is one player's time under one lease, and is journalled as its `acquire`. That gets
-- `version`, and `found`, the length of the log; `why` and `left` from `on_end`; `trouble` from
-- `on_error`; and `saved`, the number of its plays that the library has called saved.
-- A play gets `purse`, the gold that it leaves, and `warned` if `is_held` was false.
local Writer = require "spec.soak.writers.writer"
local clock = require "spec.support.clock"
local occ = require "mongo_occ"
local world = require "spec.soak.leases.world"

local SEATS, LOGIN_TIMEOUT = 4, 6
local PASSING = { unknown = true, unavailable = true, exhausted = true }

local settings = assert(occ.from_json(arg[1]))
math.randomseed(settings.seed)

local options
if settings.sabotage == "fence" then
  getmetatable(require("mongo_occ.lease.fence").new()).refuse = function() end
  -- Without rules, a conflict would keep a former holder's plays out too.
  options = { merge = { gold = "sum", hunts = "sum", log = "items", items = "items" } }
elseif settings.sabotage == "undo" then
  require("mongo_occ.lease.trade").take_back = function() end
end

local loop = require("mongo_occ.host.polling").new()
local writer = Writer.new(settings, settings.name, clock.now, loop)
local client = writer.client
local players, guilds = client:collection(world.PLAYERS, options), client:collection(world.GUILDS)
local online, tasks = {}, 0

local function sleep(seconds)
  loop.event():wait(seconds)
end

local function spawn(fn, first, second)
  tasks = tasks + 1
  loop.spawn(function()
    fn(first, second)
    tasks = tasks - 1
  end)
end

local function note(call, fields)
  local names = {}
  for name, value in pairs(fields) do
    call[name], names[#names + 1] = value, name
  end
  writer.journal:write(call, names)
end

local function note_saved(stay, plays)
  if plays > (stay.saved or 0) then
    note(stay, { saved = plays })
  end
end

-- Its `op` is "save" or "release". Returns whether there is no use in another try.
local function store(stay, op)
  local call, plays = { op = op, id = stay.id, keys = stay.keys }, stay.plays
  local done, _, failure = stay.lease[op](stay.lease, world.begin(writer, call))
  writer:finish(call, failure, {})
  note_saved(stay, done and plays or 0)
  return done or not PASSING[failure.kind]
end

local function log_in()
  local key = world.pick_player(clock.now())
  local stay = { op = "acquire", id = writer:new_id(), keys = { key }, plays = 0 }
  local opts = world.begin(writer, stay, math.random(8) > 1 and LOGIN_TIMEOUT or nil)
  local lease, _, failure = players:acquire(key, {
    create = world.blank(key),
    name = stay.id,
    ttl = world.TTL,
    save_every = world.SAVE_EVERY,
    timeout = opts.timeout,
    on_error = function(_, problem)
      note(stay, { trouble = problem.kind .. ": " .. problem.message })
    end,
    on_end = function(_, why)
      note(stay, { why = why, left = clock.now() })
    end,
  })
  if lease then
    stay.lease = lease
    note(stay, { version = lease.doc.version, found = #lease.doc.log })
  end
  writer:finish(stay, failure, {})
  return stay
end

-- Mostly a hunt. A sale to the shop or a feast may use up what a trade has only just given.
local function choose_play(doc, id)
  local dice = math.random(12)
  if dice == 1 and doc.items[1] then
    return { op = "sell", amount = 5, gives = world.any_item(doc) }
  elseif dice == 2 then
    return { op = "feast", amount = -math.random(0, math.floor(math.max(doc.gold, 0) / 2)) }
  end
  return { op = "hunt", amount = 1, gets = dice == 3 and id .. "#" or nil }
end

local function play(stay)
  local doc, id = stay.lease.doc, stay.id .. "/" .. stay.plays + 1
  note_saved(stay, not players:changes(doc)[1] and stay.plays or 0)
  local deed = choose_play(doc, id)
  stay.plays, deed.id, deed.keys, deed.raw = stay.plays + 1, id, stay.keys, true
  world.begin(writer, deed)
  note(deed, { purse = doc.gold + deed.amount, warned = not stay.lease:is_held() })
  world.apply(deed, doc)
end

local function transact(deed, stays, other, edit)
  local entries = { stays[1].lease, stays[2] and stays[2].lease or other }
  deed.id = writer:new_id()
  world.order(writer, deed, function(_, opts)
    local plays = { stays[1].plays, stays[2] and stays[2].plays }
    local docs, info, failure = client:transact(entries, edit or world.edit(deed), opts)
    for i, stay in ipairs(docs and not info.replayed and stays or {}) do
      note_saved(stay, plays[i])
    end
    return failure
  end)
end

local function sell_to_player(stay)
  local buyers = {}
  for other in pairs(online) do
    buyers[#buyers + 1] = other.keys[1] ~= stay.keys[1] and other or nil
  end
  if buyers[1] then
    local buyer = Writer.pick(buyers)
    local deed = { op = "trade", keys = { stay.keys[1], buyer.keys[1] }, amount = math.random(30) }
    deed.gives = world.any_item(stay.lease.doc)
    transact(deed, { stay, buyer })
  end
end

local function deal_with_guild(stay)
  local key = world.pick_guild(clock.now())
  local deed = { op = "deal", keys = { stay.keys[1], key }, amount = math.random(10) }
  if math.random(2) == 1 then
    deed.gives = world.any_item(stay.lease.doc)
  else
    deed.amount, deed.gets = -deed.amount, world.any_item(guilds:get(key) or world.blank(key))
  end
  transact(deed, { stay }, { guilds, key, create = world.blank(key) })
end

-- The other player may be on any server, or on none.
local function mail(stay)
  local key = world.pick_player(clock.now())
  if key ~= stay.keys[1] then
    local deed = { op = "mail", keys = { stay.keys[1], key }, amount = -math.random(10) }
    deed.gives = world.any_item(stay.lease.doc)
    transact(deed, { stay }, nil, world.edit_and_send(deed, players, key))
  end
end

local TRADES = { sell_to_player, sell_to_player, deal_with_guild, deal_with_guild, mail }

-- Play goes on during saves and trades, whatever `is_held` says. A third of the stays call `save`,
-- a third trade, and the rest leave all saving to the lease.
local function host_player(stay)
  local logs_out, habit = clock.now() + 5 * math.random(), math.random(3)
  online[stay] = habit > 1 or nil
  while not stay.why and clock.now() < logs_out and not writer:is_stopped() do
    play(stay)
    if habit == 2 and math.random(8) == 1 then
      spawn(store, stay, "save")
    elseif habit == 3 and not settings.standalone and math.random(4) == 1 then
      spawn(Writer.pick(TRADES), stay)
    end
    sleep(0.1 * math.random())
  end
  online[stay] = nil
  while stay.why ~= "handed_over" and not store(stay, "release") do
    sleep(0.05)
  end
end

for _ = 1, SEATS do
  spawn(function()
    while not writer:is_stopped() do
      local stay = log_in()
      if stay.lease then
        host_player(stay)
      end
      sleep(0.3 * math.random())
    end
  end)
end

-- An orderly end comes in the middle of everything, and releases nothing by hand.
local function is_retired()
  local file = io.open(settings.directory .. "/" .. settings.name .. ".retire")
  return file and file:close()
end

while tasks > 0 and not is_retired() do
  loop.poll()
  clock.sleep(0.004)
end
if math.random(2) == 1 then
  client:close()
end
