-- Holds the journals against what is stored.
--
-- A history has:
--   calls      those of all journals; see spec.soak.journal. A call's `writer.killed` is a time.
--   stored     stored[collection][key] is the document, read after all late deliveries
--   slips      the rows that payments inserted, by `_id`
--   outages    a list of { from, to }: times when the server could not be reached
--   delays     a list of { from, to }: times when a request may have been held back
--   locks      a list of { collection, keys, from }: transactions whose process was killed then
--   stopped    when the writers were told to stop
--   standalone true if the server was one
--   routed     true if it was a mongos
local doubt = require "spec.soak.doubt"
local layout = require "spec.soak.layout"
local lives = require "spec.soak.lives"
local locks = require "spec.soak.locks"
local recovery = require "spec.soak.recovery"
local sighting = require "spec.soak.sighting"
local slips = require "spec.soak.slips"
local versions = require "spec.soak.versions"

local checker = {}

local ALLOWANCE = 1
local IN_DOUBT = { unknown = true, killed = true }
local NOT_WRITTEN = {
  aborted = true,
  conflict = true,
  exhausted = true,
  exists = true,
  not_found = true,
  server = true,
  unavailable = true,
}
-- From a save that follows an `unknown`, these say that the earlier write did not land.
local RULED_OUT = { conflict = true, not_found = true }

local Check = {}
Check.__index = Check

function Check:violation(rule, format, ...)
  table.insert(self.violations, { rule = rule, message = format:format(...) })
end

function Check:blame(rule, call, format, ...)
  self:violation(
    rule,
    "%s %s on %s %s at %.3f, %s (%s): %s",
    call.op,
    call.id or "",
    call.collection,
    table.concat(call.keys, " "),
    call.began,
    call.outcome or "unfinished",
    call.message or "no message",
    format:format(...)
  )
end

function Check.is_in_doubt(call)
  return not call.outcome or IN_DOUBT[call.outcome]
end

-- When the call ended, or else when its writer was killed.
function Check.stopped_at(call)
  return call.ended or call.writer.killed or math.huge
end

-- The places at which a call's id is, or was, stored in a document of its key at `index`.
function Check:places(call, index)
  return self.index[("%s %s %s"):format(call.collection, call.keys[index], call.id or "")] or {}
end

-- What the calls with one id have promised together: "stored", "maybe" or "absent".
function Check:gather_claims()
  for _, call in ipairs(self.calls) do
    local claim = call.id and (self.claims[call.id] or { state = "absent", call = call })
    if claim and claim.state ~= "stored" then
      if call.outcome == "ok" then
        claim.state, claim.call = "stored", call
      elseif self.is_in_doubt(call) then
        claim.state, claim.call = "maybe", call
      elseif call.again and RULED_OUT[call.outcome] then
        claim.state, claim.call = "absent", call
      end
      self.claims[call.id] = claim
    end
  end
end

local function key_index(call, collection, key)
  for index, candidate in ipairs(call.collection == collection and call.keys or {}) do
    if candidate == key then
      return index
    end
  end
end

function Check:document(life)
  local collection, key, doc = life.collection, life.key, life.doc or {}
  local name, balance = collection .. " " .. key, layout.OPENING_BALANCE
  for place, id in ipairs(life.ids) do
    local places, claim = self.index[name .. " " .. id] or {}, self.claims[id]
    self.index[name .. " " .. id], places[#places + 1] = places, place
    local index = claim and key_index(claim.call, collection, key)
    if not index then
      self:violation("stray", "%s holds %s, which nobody wrote to it", name, id)
    elseif claim.call.amount then
      balance = balance + (index == 1 and -1 or 1) * claim.call.amount
    end
  end
  if doc.balance and doc.balance ~= balance then
    self:violation("balance", "%s holds %s, but its transfers make %s", name, doc.balance, balance)
  end
end

function Check:total(collection, docs)
  local surplus = 0
  for _, doc in pairs(docs) do
    surplus = surplus + (doc.balance and doc.balance - layout.OPENING_BALANCE or 0)
  end
  if surplus ~= 0 then
    self:violation("total", "the total of %s has changed by %s", collection, surplus)
  end
end

function Check:claim(claim)
  local call = claim.call
  for index, key in ipairs(call.keys) do
    local places = self:places(call, index)
    if #places > 1 then
      self:blame("twice", call, "stored in %s at %s", key, table.concat(places, " and "))
    elseif #places == 0 and claim.state == "stored" then
      self:blame(call.again and "settled" or "lost", call, "not stored in %s", key)
    elseif #places == 1 and claim.state == "absent" then
      self:blame(call.again and "settled" or "phantom", call, "stored in %s at %d", key, places[1])
    elseif #places ~= #self:places(call, 1) then
      self:blame("torn", call, "stored in only one of its documents")
    end
  end
end

-- A returned document must be a state that the stored one went through, and a write's must be the
-- state that it made. A replay's is that or a later one.
function Check:returned(call)
  for index, word in ipairs(call.seen or {}) do
    local seen, place = sighting.parse(word), self:places(call, index)[1]
    local life = self.lives:find(call, index, seen.origin)
    if not (life and sighting.fits(seen, life.ids)) then
      self:blame("order", call, "returned %s, which was never stored", word)
    elseif place and seen.last ~= call.id and not (call.replayed and place < seen.place) then
      self:blame("order", call, "returned %s, but is stored at %d", word, place)
    else
      versions.note(self, life, seen.place, seen.version)
    end
  end
  if call.total and call.total ~= layout.OPENING_BALANCE * #call.keys then
    self:blame("total", call, "counted %s", call.total)
  end
end

-- The claim of such a save is checked like any other. This is about how it words it.
function Check:later_save(call)
  if call.failed and not call.edited then
    self:blame("settled", call, "failed as %s, with no newer edits to fail on", call.failed)
  elseif call.failed and not call.settled then
    self:blame("settled", call, "failed as %s, and did not say that this write landed", call.failed)
  end
end

-- Every write adds an id, so a document that has none past those that were read has not changed.
function Check:conflict(call)
  local is_simple = call.outcome == "conflict"
    and call.place
    and #call.keys == 1
    and not call.follows
  local life = is_simple and self.lives:find(call, 1, call.origins[1])
  if life and life.doc and #life.ids < tonumber(call.place) then
    self:blame("baseless", call, "nobody else wrote its document")
  end
end

-- A `where` key's index refuses a second document, whose `_id` is new.
local function is_explained(call)
  local outcome = call.outcome
  if outcome == "duplicate_key" then
    return call.op == "insert" and layout.COLLECTIONS[call.collection].where
  end
  return outcome == "ok" or NOT_WRITTEN[outcome] or Check.is_in_doubt(call)
end

function Check:ending(call)
  local outcome = call.outcome
  local overrun = self.stopped_at(call) - call.deadline
  self.overrun = math.max(self.overrun, overrun)
  if overrun > ALLOWANCE then
    self:blame("overdue", call, "ran %.3f s past its deadline", overrun)
  end
  if not is_explained(call) then
    self:blame("outcome", call, "no fault explains this failure")
  end
  if outcome == "unknown" and (call.id or call.deleting) and not call.raw then
    local reason = doubt.reason(call, self)
    if reason then
      self.doubts[reason] = (self.doubts[reason] or 0) + 1
    else
      self:blame("needless", call, "ended with %.3f s left", -overrun)
    end
  end
end

-- Returns `violations`, a list of { rule, message }; `doubts`, the count of `unknown` by reason;
-- `overrun`, the most seconds by which a call passed its deadline; `recovery`, which is
-- { heals, slowest }; and `longest_lock`, the most seconds that a killed process held a document.
function checker.check(history)
  local self = setmetatable({
    calls = history.calls,
    stored = history.stored,
    outages = history.outages,
    delays = history.delays,
    locks = history.locks or {},
    stopped = history.stopped,
    standalone = history.standalone,
    routed = history.routed,
    claims = {},
    index = {},
    violations = {},
    doubts = {},
    overrun = 0,
  }, Check)
  self:gather_claims()
  self.lives = lives.gather(self)
  for _, life in ipairs(self.lives.all) do
    self:document(life)
  end
  for collection, docs in pairs(self.stored) do
    self:total(collection, docs)
  end
  for _, call in ipairs(self.calls) do
    if call.id and self.claims[call.id].call == call then
      self:claim(self.claims[call.id])
    end
    self:returned(call)
    self:later_save(call)
    self:conflict(call)
    self:ending(call)
  end
  versions.check(self)
  slips.check(self, history.slips or {})
  return {
    recovery = recovery.check(self),
    longest_lock = locks.check(self),
    violations = self.violations,
    doubts = self.doubts,
    overrun = self.overrun,
  }
end

return checker
