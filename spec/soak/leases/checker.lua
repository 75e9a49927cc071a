-- Holds the journals of the game servers and the tools against what is stored. Here are the rules
-- for leases, and so for the play that may be missing; spec.soak.leases.ledger has those for goods.
-- spec/soak/README.md gives the rules, and spec.soak.leases.server the fields of a stay.
local ledger = require "spec.soak.leases.ledger"
local world = require "spec.soak.leases.world"

local checker = {}

-- In seconds: what a background save may take, and what a waiter may take beyond the `ttl`.
local SAVE_MARGIN, WAIT_MARGIN = 1, 2
-- How long the library may wait on a silent connection before it tries another.
local SILENCE = 2
-- How long the server may leave a transaction open: its limit of 2 s, and its next look.
local LOCK = 3

local function set_of(text)
  local set = {}
  for word in text:gmatch("%S+") do
    set[word] = true
  end
  return set
end

local ALWAYS = set_of "ok unknown unavailable exhausted"
local EXPECTED = {
  acquire = set_of "leased closed",
  save = set_of "lease_lost",
  release = set_of "lease_lost",
  trade = set_of "lease_lost aborted",
  deal = set_of "lease_lost aborted",
  mail = set_of "lease_lost aborted not_found",
  gift = set_of "not_found",
  confiscate = set_of "not_found",
  reset = {},
  grant = set_of "aborted not_found",
  tax = set_of "leased aborted not_found",
  fine = set_of "leased not_found",
  auction = set_of "leased aborted not_found",
}

local Check = {}
Check.__index = Check

function Check:blame(rule, call, format, ...)
  local about = ("%s %s of %s: "):format(call.op, call.id, call.keys[1])
  table.insert(self.violations, { rule = rule, message = about .. format:format(...) })
end

-- Where an id is in a document's log, if it is there.
function Check:place(key, id)
  return self.places[key] and self.places[key][id]
end

local function append(lists, key, value)
  lists[key] = lists[key] or {}
  table.insert(lists[key], value)
end

local function overlaps(spans, from, to)
  for _, span in ipairs(spans or {}) do
    if span.from <= to and from <= span.to then
      return true
    end
  end
  return false
end

-- Whether a stay's server was cut off, stopped or dead at some time between two moments, or its
-- player locked by the transaction of a process that was.
function Check:is_hindered(stay, from, to)
  return overlaps(self.outages, from, to)
    or overlaps(self.locks[stay.keys[1]], from, to)
    or overlaps(stay.writer.halts, from, to)
    or (stay.writer.killed or math.huge) <= to
end

-- The longest time between two moments for which nothing hindered a stay.
function Check:longest_calm(stay, from, to)
  local spans = {}
  for _, list in ipairs { self.outages, stay.writer.halts, self.locks[stay.keys[1]] } do
    for _, span in ipairs(list) do
      spans[#spans + 1] = span.from < to and span or nil
    end
  end
  table.sort(spans, function(a, b)
    return a.from < b.from
  end)
  local longest = 0
  for _, span in ipairs(spans) do
    longest, from = math.max(longest, span.from - from), math.max(from, span.to)
  end
  return math.max(longest, to - from)
end

function Check:read_transaction(call)
  local is_left_open = not call.ended or overlaps(call.writer.halts, call.began, call.ended)
  for _, key in ipairs(call.keys) do
    append(self.trades, key, call)
    if is_left_open then
      local last = call.ended or call.writer.killed or call.writer.retired
      append(self.locks, key, { from = call.began, to = last + LOCK })
    end
  end
end

function Check:read_call(call)
  local key = call.keys[1]
  self.writers[call.writer] = true
  if call.outcome and not (ALWAYS[call.outcome] or EXPECTED[call.op][call.outcome]) then
    self:blame("outcome", call, "%s: %s", call.outcome, call.message)
  end
  if call.raw then
    append(self.plays, call.id:match("^[^/]*"), call)
  elseif call.keys[2] then
    self:read_transaction(call)
  elseif call.sighted then
    append(self.sightings, key, call)
  elseif call.outcome == "lease_lost" then
    self.refused[call.id] = true
  end
  if call.found then
    append(self.takers, key, call)
    if call.op == "acquire" then
      append(self.stays, key, call)
    end
  end
end

function Check:check_refusal(call)
  local since = call.ended - world.TTL - WAIT_MARGIN
  if call.began > since or self:is_hindered(call, since, call.ended) then
    return
  end
  for writer in pairs(self.writers) do
    local halts = writer.killed and { { from = writer.killed, to = writer.killed } } or {}
    if overlaps(halts, since, call.ended) or overlaps(writer.halts, since, call.ended) then
      return
    end
  end
  self:blame("stuck", call, "%s", call.message)
end

-- Returns how many of a stay's plays are stored. They follow what it found, with no gap. Its
-- `successor`, the next `acquire` or computed write, found them all, and came after `is_held`.
function Check:check_places(stay, plays, successor)
  local stored, last = 0, tonumber(stay.found)
  local rule = successor and successor.op == "acquire" and "fenced" or "stale"
  for number, play in ipairs(plays) do
    local place = self:place(stay.keys[1], play.id)
    if place and successor and place > tonumber(successor.found) then
      self:blame(rule, stay, "play %d landed after %s had the player", number, successor.id)
    elseif place and (place <= last or number ~= stored + 1) then
      self:blame(
        "order",
        stay,
        "play %d is at %d, after play %d at %d",
        number,
        place,
        stored,
        last
      )
    elseif successor and play.purse and not play.warned then
      if play.began > (successor.ended or math.huge) then
        self:blame(rule, stay, "is_held was true after %s had the player", successor.id)
      end
    end
    stored, last = place and number or stored, place or last
  end
  if successor and tonumber(successor.version) == tonumber(stay.version) then
    self:blame(rule, stay, "%s made the same version", successor.id)
  end
  return stored
end

local function last_held(plays)
  local moment = 0
  for _, play in ipairs(plays) do
    moment = play.warned and moment or play.began
  end
  return moment
end

-- What the tools saw stored while the lease was held: it is still stored, and was not far behind.
function Check:check_progress(stay, plays)
  local held_until = last_held(plays)
  for _, call in ipairs(self.sightings[stay.keys[1]] or {}) do
    local id, number = call.sighted:match("^(.*)/(%d+)$")
    local unsaved = plays[id == stay.id and number + 1 or 1]
    if id == stay.id and not self:place(stay.keys[1], call.sighted) then
      self:blame("lost", stay, "%s saw play %d stored", call.id, number)
    elseif unsaved and (call.ended or math.huge) < held_until then
      local age = self:longest_calm(stay, unsaved.began, call.began)
      self.lag = math.max(self.lag, age)
      if age > world.SAVE_EVERY + SAVE_MARGIN then
        self:blame("stalled", stay, "%s saw %s unsaved after %.2f s", call.id, unsaved.id, age)
      end
    end
  end
end

-- Whether a play used what a trade had put into the table, while that trade could still fail.
function Check:has_used_a_trade(stay, plays)
  for _, trade in ipairs(self.trades[stay.keys[1]] or {}) do
    local gold, item = world.share(trade, stay.keys[1])
    local open_until = trade.outcome ~= "unknown" and trade.ended or math.huge
    for _, play in ipairs(trade.writer == stay.writer and plays or {}) do
      local uses = item and play.gives == item or (tonumber(play.purse) or gold) < gold
      if uses and trade.began <= play.began and play.began <= open_until then
        return true
      end
    end
  end
  return false
end

-- A table that was kept has every play from while `is_held` was true.
function Check:check_kept(stay, plays, kept)
  local has = set_of(table.concat(kept.log, " "))
  for _, play in ipairs(plays) do
    if play.purse and not play.warned and not has[play.id] then
      return self:blame("lost", stay, "the table that was kept lacks %s", play.id)
    end
  end
end

-- Why a stay's plays are missing from `first` on: "killed", "taken" or "kept". Nothing else may be.
function Check:explain_loss(stay, plays, first, successor)
  local kept, has_used = self.kept[stay.id], self:has_used_a_trade(stay, plays)
  local is_told = stay.why == "lost" or stay.trouble or self.refused[stay.id]
  -- A server that wakes from a stop plays on until `on_end`, but `is_held` must be false by then.
  local since, due = first.warned and stay.began or first.began, first.began + world.SAVE_EVERY
  local is_excused = has_used and (kept or stay.writer.killed)
    or self:is_hindered(stay, since, due + SAVE_MARGIN)
  -- A fault excuses only its own time: once it is over, a lease that is held must save again.
  local calm = self:longest_calm(stay, first.began, last_held(plays))
  if not is_excused or calm > world.SAVE_EVERY + SAVE_MARGIN then
    local format = "%s is lost, though there was time to save it (%s; %s)"
    self:blame("unsaved", stay, format, first.id, tostring(stay.why), tostring(stay.trouble))
  end
  if kept then
    self:check_kept(stay, plays, kept)
    return "kept"
  elseif successor and is_told and stay.why ~= "unsaveable" then
    return "taken"
  elseif not stay.writer.killed then
    local format =
      "%s is lost, but its server lived, and nobody took the player or told it (%s; %s)"
    self:blame("dropped", stay, format, first.id, tostring(stay.why), tostring(stay.trouble))
  elseif not self:is_hindered(stay, first.began, stay.writer.killed - 0.001) and not has_used then
    self.worst = math.max(self.worst, stay.writer.killed - first.began)
  end
  return "killed"
end

function Check:check_stay(stay, successor)
  local plays, left = self.plays[stay.id] or {}, tonumber(stay.left)
  local stored = self:check_places(stay, plays, successor)
  local first_lost = plays[stored + 1]
  self:check_progress(stay, plays)
  if stored < tonumber(stay.saved or 0) then
    self:blame("lost", stay, "%s plays were saved, and %d are stored", stay.saved, stored)
  end
  local has_used = (first_lost or stay.why == "unsaveable") and self:has_used_a_trade(stay, plays)
  if stay.why == "unsaveable" and not has_used then
    self:blame("unsaveable", stay, "%s", tostring(stay.trouble))
  end
  if stay.why == "handed_over" and not has_used then
    local since = first_lost and (first_lost.warned and stay.began or first_lost.began) or left
    local was_stopped = overlaps(stay.writer.halts, since, left)
    if not (was_stopped or self:is_hindered(stay, left, left + world.TTL)) then
      self.hand_overs = self.hand_overs + 1
      if first_lost then
        self:blame("hand_over", stay, "%d of %d plays are stored", stored, #plays)
      end
    end
  end
  if self.still_held[stay.id] and not stay.writer.killed then
    self:blame("held", stay, "its server has ended, and the player is still leased")
  end
  if first_lost then
    local loss = self.losses[self:explain_loss(stay, plays, first_lost, successor)]
    loss.leases, loss.plays = loss.leases + 1, loss.plays + #plays - stored
    for number = stored + 1, #plays do
      loss.gold = loss.gold + plays[number].amount
    end
  end
end

function Check:remarks()
  local lines = { ("  clean hand-overs: %d"):format(self.hand_overs) }
  for _, cause in ipairs { "killed", "taken", "kept" } do
    local loss, format = self.losses[cause], "  play not stored, %s: %d leases, %d plays, %+d gold"
    lines[#lines + 1] = format:format(cause, loss.leases, loss.plays, loss.gold)
  end
  local format = "  most play lost to kill -9 alone: %.2f s; oldest seen unsaved: %.2f s;"
    .. " with save_every = %g"
  lines[#lines + 1] = format:format(self.worst, self.lag, world.SAVE_EVERY)
  return lines
end

local function by_version(a, b)
  return tonumber(a.version) < tonumber(b.version)
end

local function new_check(history)
  local self = { kept = history.kept, still_held = history.still_held }
  self.hand_overs, self.worst, self.lag = 0, 0, 0
  for name in
    pairs(set_of [[violations outages losses writers refused
    plays stays takers trades sightings locks places]])
  do
    self[name] = {}
  end
  for cause in pairs(set_of "killed taken kept") do
    self.losses[cause] = { leases = 0, plays = 0, gold = 0 }
  end
  -- A held request or a swallowed reply keeps a lease waiting, until it is sent again.
  for i, outage in ipairs(history.outages) do
    self.outages[i] = { from = outage.from, to = outage.to + SILENCE }
  end
  return setmetatable(self, Check)
end

-- Returns `violations`, `hand_overs` (the clean ones), and `remarks` for the report.
function checker.check(history)
  local self = new_check(history)
  for _, call in ipairs(history.calls) do
    self:read_call(call)
  end
  for key, takers in pairs(self.takers) do
    table.sort(takers, by_version)
    table.sort(self.stays[key] or {}, by_version)
  end
  ledger.check(self, history)
  for key, takers in pairs(self.takers) do
    for i, call in ipairs(takers) do
      if not self.places[key] then
        self:blame("lost", call, "its player is not stored")
      elseif call.op == "acquire" then
        self:check_stay(call, takers[i + 1])
      end
    end
  end
  for _, call in ipairs(history.calls) do
    if call.op == "acquire" and call.outcome and not call.found then
      self:check_refusal(call)
    end
  end
  return { violations = self.violations, hand_overs = self.hand_overs, remarks = self:remarks() }
end

return checker
