-- Sends guarded writes until each has a fate: landed, certainly not written, or unknown.

local batch = require("mongo_occ.store.batch")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local proof = require("mongo_occ.store.proof")
local transport = require("mongo_occ.io.transport")

---@class mongo_occ.Write
---@field statement string
---@field result string What is stored once it lands.
---@field action "insert"|"update"|"delete"
---@field batches boolean Whether a batch can tell what became of it.
---@field coll mongo_occ.Collection
---@field target mongo_occ.Key|string Its key or, which spares making one, a state of its document.
---@field by_where boolean Its guard names no `_id`.
---@field members? mongo_occ.Write[] For a transaction; the fields above are then its witness's.
---@field witness? mongo_occ.Write The member whose receipt speaks for a transaction.
---@field whole? mongo_occ.Write The transaction that it is a member of.
---@field touches? boolean It only guards a document that was read.
---@field needs_reply? boolean A receipt cannot stand in for the document that it returns.
---@field landed? boolean
---@field returned? string The document in its reply.
---@field failure? mongo_occ.Failure Of kind "missed" where the guard did not match.
---@field culprit? mongo_occ.Write The member that a transaction failed on.
---@field doubt? mongo_occ.Outcome A send that may have been applied. Only proof removes it.
---@field flight? mongo_occ.Flight
---@field place? integer Its place among the flight's outcomes.
---@field looks? number How many more times its receipts are worth reading.

local commit = {}

-- A fault that does not look passing is still given this many sends.
local SENDS = 3
-- A write that cannot be sent again may be a moment from its majority.
local LOOKS = 8

local NO_MEMBERS = {}

---Completes what a `core.write_*` function returned.
---@param coll mongo_occ.Collection
---@param target mongo_occ.Key|string
---@param write? mongo_occ.Write
---@param message? string
---@return mongo_occ.Write?, mongo_occ.Failure?
function commit.prepare(coll, target, write, message)
  if not write then
    return failure.invalid(message --[[@as string]])
  end
  write.coll, write.target = coll, target
  write.by_where = type(target) == "table" and target.where ~= nil
  return write
end

---Sending it twice is harmless only while the guard names one document at one version. A second
---insert could undo a delete, and a `where` key could have passed to another document.
local function can_resend(write)
  for _, member in ipairs(write.members or { write }) do
    if member.action ~= "update" or member.by_where then
      return false
    end
  end
  return true
end

local function note_flight(request, flight)
  for place, write in ipairs(request.writes) do
    write.flight, write.place = flight, place
  end
end

local function land(write, returned)
  write.landed, write.failure, write.doubt = true, nil, nil
  write.returned, write.result = returned, returned or write.result
end

local function land_whole(write, returned)
  land(write, returned)
  local counts = write.coll.client.counts
  counts.commits = counts.commits + 1
end

---A cluster can refuse a batch's upsert where it takes the plain update.
local function refused_as_batch(write, verdict, outcomes)
  return verdict == "server" and #outcomes > 1 and write.batches
end

local function outcome_of(write, outcomes)
  for i, member in ipairs(write.members or NO_MEMBERS) do
    if outcomes[i].verdict == "done" then
      land(member, outcomes[i].documents[1])
    elseif outcomes[i].verdict ~= "unavailable" or outcomes[i].message then
      write.culprit = member
      return outcomes[i]
    end
  end
  return outcomes[write.place]
end

---Takes in the outcome of a write's flight. Returns whether to send it again.
local function absorb(write, outcomes, round)
  local outcome = outcome_of(write, outcomes)
  local verdict = outcome.verdict
  if verdict == "unknown" and write.flight and core.now() >= write.flight.limit then
    write.looks = math.huge -- It was only cut short, so it is still on its way.
  end
  write.flight = nil
  if write.landed then
    return false
  elseif verdict == "done" then
    land_whole(write, outcome.documents[1])
    return false
  end
  write.doubt = write.doubt or verdict == "unknown" and outcome or nil
  write.failure = transport.failure(write.doubt or outcome)
  if refused_as_batch(write, verdict, outcomes) then
    write.batches = false
    return true
  elseif not write.doubt then
    return verdict == "unavailable" and outcome.transient
  elseif verdict == "missed" then
    return outcome.transient and write.coll.receipts > 0
  end
  local passing = outcome.transient or verdict == "overloaded"
  return can_resend(write) and (passing or verdict == "unknown" and round < SENDS)
end

local function consult_receipts(writes, deadline)
  local doubted = {}
  for _, write in ipairs(writes) do
    if write.doubt and write.coll.receipts > 0 then
      doubted[#doubted + 1], write.looks = write, write.looks - 1
    end
  end
  for write, fate in pairs(doubted[1] and proof.seek(doubted, deadline) or {}) do
    if write.doubt and fate == "landed" then
      for _, member in ipairs(write.members or NO_MEMBERS) do
        land(member)
      end
      land_whole(write)
    elseif write.doubt then
      write.doubt, write.failure, write.culprit = nil, failure.missed(), write.witness
    end
  end
end

---Sends writes, and returns the set of those that are worth sending again.
local function send(client, writes, round, deadline)
  local requests, again = batch.plan(writes), {}
  for n, outcomes in ipairs(transport.run(client, requests, deadline, note_flight)) do
    for _, write in ipairs(requests[n].writes) do
      again[write] = absorb(write, outcomes, round) or nil
    end
  end
  return again
end

local function select_writes(writes, wanted, again)
  local selected = {}
  for _, write in ipairs(writes) do
    selected[#selected + 1] = wanted(write, again) and write or nil
  end
  return selected
end

local function may_send(write)
  return not write.doubt or can_resend(write)
end

local function needs_resend(write, again)
  return again[write] and not write.landed and write.failure.kind ~= "missed"
end

local function is_unsettled(write, again)
  return needs_resend(write, again) or (write.doubt and write.coll.receipts > 0 and write.looks > 0)
end

---Afterwards each write has `landed` or a `failure`. Writes that are still in doubt from an earlier
---call are settled, not merely sent.
---@param writes mongo_occ.Write[] Of one collection.
---@param deadline number
function commit.all(writes, deadline)
  for _, write in ipairs(writes) do
    write.looks = LOOKS
  end
  local client, sending = writes[1].coll.client, select_writes(writes, may_send)
  for round = 1, math.huge do
    local again = send(client, sending, round, deadline)
    if writes[1].landed and not writes[2] then
      return
    end
    consult_receipts(writes, deadline)
    writes = select_writes(writes, is_unsettled, again)
    sending = select_writes(writes, needs_resend, again)
    if not writes[1] or not transport.pause(client, round, deadline) then
      return
    end
  end
end

---@param write mongo_occ.Write
---@param deadline number
---@return mongo_occ.Failure? problem Nil if it landed.
function commit.one(write, deadline)
  commit.all({ write }, deadline)
  return write.failure
end

---The write that a write's fate is kept in: its transaction, or itself.
---@param write mongo_occ.Write
---@return mongo_occ.Write
function commit.whole(write)
  return write.whole or write
end

---For a write whose caller may have been killed: takes in a reply that leaves nothing to do.
---@param write mongo_occ.Write
---@return boolean settled
function commit.recover(write)
  local flight = write.flight
  if flight and not write.doubt and transport.has_arrived(flight) then
    local outcomes = transport.land(write.coll.client, flight)
    local verdict = outcome_of(write, outcomes).verdict
    local is_final = verdict ~= "unknown" and verdict ~= "unavailable"
    if is_final and not refused_as_batch(write, verdict, outcomes) then
      absorb(write, outcomes, 1)
      return true
    end
  end
  return write.landed == true
end

---For a write whose caller is certainly gone, and with it what it knew.
---@param write mongo_occ.Write
function commit.abandon(write)
  if not write.landed then
    write.doubt = write.doubt or { verdict = "unknown", message = "its caller was killed" }
  end
end

return commit
