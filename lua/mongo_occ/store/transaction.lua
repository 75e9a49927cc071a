-- Joins guarded writes into one that lands whole or not at all.

local check = require("mongo_occ.check")
local commit = require("mongo_occ.store.commit")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local proof = require("mongo_occ.store.proof")

local transaction = {}

local WRITE_CONFLICT = 112

---Raises unless the documents are all this client's, and all different.
---@param client mongo_occ.Client
---@param colls mongo_occ.Collection[]
---@param key_fields string[] The BSON of each one's key.
function transaction.check_members(client, colls, key_fields)
  local seen = {}
  for i, fields in ipairs(key_fields) do
    local identity = colls[i].place .. core.identity(fields, fields)
    if colls[i].client ~= client then
      check.misuse("document %d belongs to another client", i)
    elseif seen[identity] then
      check.misuse("entries %d and %d are the same document", seen[identity], i)
    end
    seen[identity] = i
  end
end

---The write that guards a document which was only read.
---@param coll mongo_occ.Collection
---@param state string
---@return mongo_occ.Write?, mongo_occ.Failure?
function transaction.touch(coll, state)
  local write, problem = commit.prepare(coll, state, core.write_touch(coll.rules, state))
  if write then
    write.touches = true
  end
  return write, problem
end

---What a member's receipts can show: an insert's that it landed, an update's also that it did not.
local function worth(write)
  if write.coll.receipts == 0 or write.touches then
    return 0
  end
  return write.action == "insert" and 1 or 2
end

---@param writes mongo_occ.Write[]
---@return mongo_occ.Write
function transaction.join(writes)
  -- All land or none, so one member's receipt speaks for them all.
  local witness = writes[1]
  local whole = { members = writes, batches = false }
  for _, write in ipairs(writes) do
    write.whole = whole
    witness = worth(write) > worth(witness) and write or witness
  end
  whole.coll, whole.target, whole.action = witness.coll, witness.target, witness.action
  whole.statement, whole.result, whole.witness = witness.statement, witness.result, witness
  return whole --[[@as mongo_occ.Write]]
end

---Where a receipt stood in for the replies, a member's own receipt still knows its timestamp.
local function lacks_timestamp(write)
  local coll = write.coll
  return coll.version_type == "timestamp" and coll.receipts > 0 and not write.returned
end

---Sends a transaction, or settles one that is in doubt.
---@param whole mongo_occ.Write
---@param deadline number
---@return mongo_occ.Failure? problem, integer place The member that it failed on.
function transaction.commit(whole, deadline)
  local problem = commit.one(whole, deadline)
  if problem and problem.kind == "unavailable" and problem.code == WRITE_CONFLICT then
    problem = failure.new("exhausted", "other transactions held the document until the deadline")
  end
  local culprit = 1
  for place, write in ipairs(whole.members) do
    culprit = write == whole.culprit and place or culprit
    if not problem and not write.touches and write ~= whole.witness and lacks_timestamp(write) then
      proof.seek({ write }, deadline)
    end
  end
  return problem, culprit
end

return transaction
