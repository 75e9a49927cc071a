-- A game server's process. Its argument is its settings, as JSON.
--
-- A stay is one player's time under one lease. Every call of a stay is journalled with the stay's
-- id, and with the number of plays so far as its `amount`. Its `acquire` also gets `version` and
-- `found`, the number of plays that were stored, and then `why` and `left` from `on_end`. A
-- play gets `warned` if `is_held` was false.
local Writer = require "spec.soak.writers.writer"
local clock = require "spec.support.clock"
local occ = require "mongo_occ"
local world = require "spec.soak.leases.world"

local SEATS, LOGIN_TIMEOUT = 4, 6

local settings = assert(occ.from_json(arg[1]))
math.randomseed(settings.seed)

if settings.sabotage == "fence" then
  getmetatable(require("mongo_occ.lease.fence").new()).refuse = function() end
end

local loop = require("mongo_occ.host.polling").new()
local writer = Writer.new(settings, settings.name, clock.now, loop)
local collections = world.open(writer.client)

local function sleep(seconds)
  loop.event():wait(seconds)
end

local function begin(stay, op, timeout)
  local call = { op = op, id = stay.id, collection = stay.collection, keys = stay.keys }
  call.amount, call.raw = stay.plays, op == "play"
  local _, _, opts = writer:begin(call, timeout)
  return call, opts
end

-- Its `op` is "save" or "release".
local function store(stay, lease, op)
  local call, opts = begin(stay, op)
  local done, _, failure = lease[op](lease, opts)
  writer:finish(call, failure, {})
  return done or failure.kind == "lease_lost"
end

local function log_in()
  local collection, key = world.pick(clock.now())
  local stay = { op = "acquire", id = writer:new_id(), collection = collection, keys = { key } }
  writer:begin(stay, math.random(8) > 1 and LOGIN_TIMEOUT or nil)
  local lease, _, failure = collections[collection]:acquire(key, {
    create = world.blank(key),
    ttl = world.TTL,
    save_every = world.SAVE_EVERY,
    timeout = stay.deadline - stay.began,
    on_error = function() end,
    on_end = function(_, why)
      stay.why, stay.left = why, clock.now()
      writer.journal:write(stay, { "why", "left" })
    end,
  })
  if lease then
    stay.plays, stay.version, stay.found = 0, lease.doc.version, #lease.doc.plays
    writer.journal:write(stay, { "version", "found" })
  end
  writer:finish(stay, failure, {})
  return stay, lease
end

local function play(stay, lease)
  stay.plays = stay.plays + 1
  local call, doc = begin(stay, "play"), lease.doc
  if not lease:is_held() then
    call.warned = true
    writer.journal:write(call, { "warned" })
  end
  table.insert(doc.plays, stay.id .. "/" .. stay.plays)
  doc.gold = doc.gold + 1
end

local tasks = 0

local function spawn(fn, ...)
  local stay, lease, op = ...
  tasks = tasks + 1
  loop.spawn(function()
    fn(stay, lease, op)
    tasks = tasks - 1
  end)
end

-- Play goes on during saves, whatever `is_held` says. Half of the stays leave saving to the lease.
local function host_player()
  local stay, lease = log_in()
  local logs_out, saves = clock.now() + 4 * math.random(), math.random(2) == 1
  while lease and not stay.why and clock.now() < logs_out and not writer:is_stopped() do
    play(stay, lease)
    if saves and math.random(5) == 1 then
      spawn(store, stay, lease, "save")
    end
    sleep(0.06 * math.random())
  end
  while lease and stay.why ~= "handed_over" and not store(stay, lease, "release") do
    sleep(0.05)
  end
end

for _ = 1, SEATS do
  spawn(function()
    while not writer:is_stopped() do
      host_player()
      sleep(0.2 * math.random())
    end
  end)
end
while tasks > 0 do
  loop.poll()
  clock.sleep(0.002)
end
assert(writer.client:release_all())
writer.client:close()
