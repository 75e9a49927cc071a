-- Holds the journals of the game servers and the payer against the stored players.
-- spec/soak/README.md gives the rules, and spec.soak.leases.server the fields of a stay.
local world = require "spec.soak.leases.world"

local checker = {}

-- In seconds: what a background save may take, and what a waiter may take beyond the `ttl`.
local SAVE_MARGIN, WAIT_MARGIN = 1, 2
-- How long the library may wait on a silent connection before it tries another.
local SILENCE = 2
local EXPECTED = {}
for kind in ("ok unknown unavailable exhausted leased lease_lost not_found"):gmatch("%S+") do
  EXPECTED[kind] = true
end

local Check = {}
Check.__index = Check

function Check:blame(rule, call, format, ...)
  local about = ("%s %s of %s %s: "):format(call.op, call.id, call.collection, call.keys[1])
  table.insert(self.violations, { rule = rule, message = about .. format:format(...) })
end

local function overlaps(spans, from, to)
  for _, span in ipairs(spans) do
    if span.from <= to and from <= span.to then
      return true
    end
  end
  return false
end

-- Whether a server was cut off, stopped or dead at some time between two moments.
function Check:is_hindered(writer, from, to)
  return overlaps(self.outages, from, to)
    or overlaps(writer.halts, from, to)
    or (writer.killed or math.huge) <= to
end

-- Notes where each id is stored. Each player gets the list `stays`.
function Check:read_player(collection, key, doc)
  local player =
    { op = "the", id = "document", collection = collection, keys = { key }, stays = {} }
  self.players[collection .. " " .. key] = player
  for _, list in ipairs { doc.plays, doc.payments } do
    for place, id in ipairs(list) do
      if self.places[id] then
        self:blame("twice", player, "%s is stored twice", id)
      end
      self.places[id], self.unclaimed[id] = place, player
    end
  end
  local earned = #doc.plays + world.PRICE * #doc.payments
  if doc.gold ~= earned then
    self:blame("balance", player, "it has %s gold, and earned %d", tostring(doc.gold), earned)
  end
end

function Check:read_call(call)
  local stay, player = self.stays[call.id], self.players[call.collection .. " " .. call.keys[1]]
  if call.outcome and not EXPECTED[call.outcome] then
    self:blame("outcome", call, "%s: %s", call.outcome, call.message)
  elseif call.outcome == "not_found" and call.op ~= "update" then
    self:blame("outcome", call, "%s", call.message)
  end
  if call.op == "play" then
    stay.times[#stay.times + 1] = call.began
    stay.warned[#stay.times] = call.warned
  elseif call.op == "save" or call.op == "release" then
    stay.acknowledged = math.max(stay.acknowledged, call.outcome == "ok" and call.amount or 0)
  elseif call.op ~= "acquire" then
    self:check_payment(call)
  elseif call.found and not player then
    self:blame("lost", call, "its player is not stored")
  elseif call.found then
    table.insert(player.stays, call)
  elseif call.outcome then
    self:check_refusal(call)
  end
  if call.op == "acquire" then
    self.stays[call.id], call.times, call.warned, call.acknowledged = call, {}, {}, 0
  end
end

function Check:check_payment(call)
  if call.outcome == "ok" and not self.places[call.id] then
    self:blame("lost", call, "it succeeded, and is not stored")
  elseif call.outcome == "ok" or call.outcome == "unknown" or not call.outcome then
    self.unclaimed[call.id] = nil
  end
end

function Check:check_refusal(call)
  local since = call.ended - world.TTL - WAIT_MARGIN
  if call.began > since then
    return
  end
  for writer in pairs(self.writers) do
    local halts = writer.killed and { { from = writer.killed, to = writer.killed } } or {}
    if overlaps(halts, since, call.ended) or overlaps(writer.halts, since, call.ended) then
      return
    end
  end
  if not overlaps(self.outages, since, call.ended) then
    self:blame("stuck", call, "%s", call.message)
  end
end

-- Returns how many of a stay's plays are stored. They follow those that it found, with no gap, and
-- the next stay found them all.
function Check:check_places(stay, successor)
  local kept = 0
  for number = 1, #stay.times do
    local id = stay.id .. "/" .. number
    local place = self.places[id]
    self.unclaimed[id] = nil
    if place and successor and place > tonumber(successor.found) then
      self:blame("fenced", stay, "play %d landed after %s had the player", number, successor.id)
    elseif place and (place ~= tonumber(stay.found) + number or number ~= kept + 1) then
      self:blame("order", stay, "play %d is at %d; it found %s", number, place, stay.found)
    end
    kept = place and number or kept
  end
  return kept
end

function Check:check_stay(stay, successor)
  local kept, writer, left = self:check_places(stay, successor), stay.writer, tonumber(stay.left)
  local first_lost = stay.times[kept + 1]
  -- A server that wakes from a stop plays on until `on_end`, but `is_held` must be false by then.
  local since = stay.warned[kept + 1] and stay.began or first_lost
  if kept < stay.acknowledged then
    self:blame("lost", stay, "%d plays were saved, and %d are stored", stay.acknowledged, kept)
  end
  if successor and tonumber(successor.version) == tonumber(stay.version) then
    self:blame("fenced", stay, "%s acquired the same version", successor.id)
  end
  local was_stopped = since and left and overlaps(writer.halts, since, left)
  local is_hand_over = stay.why == "handed_over" and not was_stopped
  if is_hand_over and not self:is_hindered(writer, left, left + world.TTL) then
    self.hand_overs = self.hand_overs + 1
    if first_lost then
      self:blame("hand_over", stay, "%d of %d plays are stored", kept, #stay.times)
    end
  end
  if not first_lost then
    return
  end
  self.losses = self.losses + 1
  if not self:is_hindered(writer, since, first_lost + world.SAVE_EVERY + SAVE_MARGIN) then
    self:blame("unsaved", stay, "play %d is lost, though there was time to save it", kept + 1)
  elseif writer.killed and not stay.why then
    local is_calm = not overlaps(self.outages, first_lost, writer.killed)
      and not overlaps(writer.halts, first_lost, writer.killed)
    self.worst = math.max(self.worst, is_calm and writer.killed - first_lost or 0)
  end
end

-- A held request or a swallowed reply keeps a lease waiting, until it is sent again.
local function troubles(history)
  local spans = {}
  for i, outage in ipairs(history.outages) do
    spans[i] = { from = outage.from, to = outage.to + SILENCE }
  end
  return spans
end

local function by_version(a, b)
  return tonumber(a.version) < tonumber(b.version)
end

-- Returns `violations`, `hand_overs` (the clean ones), and `remarks` for the report.
function checker.check(history)
  local self =
    setmetatable({ outages = troubles(history), hand_overs = 0, losses = 0, worst = 0 }, Check)
  self.violations, self.players, self.stays, self.writers = {}, {}, {}, {}
  self.places, self.unclaimed = {}, {}
  for _, collection in ipairs(world.COLLECTIONS) do
    for key, doc in pairs(history.stored[collection]) do
      self:read_player(collection, key, doc)
    end
  end
  for _, call in ipairs(history.calls) do
    self.writers[call.writer] = true
  end
  for _, call in ipairs(history.calls) do
    self:read_call(call)
  end
  for _, player in pairs(self.players) do
    table.sort(player.stays, by_version)
    for i, stay in ipairs(player.stays) do
      self:check_stay(stay, player.stays[i + 1])
    end
  end
  for id, player in pairs(self.unclaimed) do
    self:blame("phantom", player, "%s is stored, but failed for certain or was never made", id)
  end
  local remarks = {
    ("  clean hand-overs: %d; leases that ended with play unsaved: %d"):format(
      self.hand_overs,
      self.losses
    ),
    ("  most play lost to kill -9 alone: %.2f s, with save_every = %g"):format(
      self.worst,
      world.SAVE_EVERY
    ),
  }
  return { violations = self.violations, hand_overs = self.hand_overs, remarks = remarks }
end

return checker
