-- Reads what a document's receipts prove about a write whose reply was lost.

local core = require("mongo_occ.core")
local held = require("mongo_occ.store.held")
local keys = require("mongo_occ.store.keys")
local read = require("mongo_occ.store.read")
local transport = require("mongo_occ.io.transport")

local proof = {}

---Only the server knows the timestamp that a write got. The one that the receipts suggest may be
---that of a later writer who keeps none, and a table must never hold a version it has not seen.
local function adopt_timestamp(write, suggested, stored)
  local coll = write.coll
  local doc = held.decode(coll, write.result)
  if doc and doc._id ~= nil and coll.rules:is_current(suggested, stored) then
    doc[coll.field] = nil
    if held.next_state(coll, doc, stored, { replaces = true }) ~= false then
      return
    end
  end
  write.result = core.put_fields(write.result, suggested)
end

---A rival's receipt rules out a write whose guard names one document at one version. The document
---in an insert's way may have followed ours, or be gone when ours arrives.
local function can_disprove(write)
  return write.action ~= "insert" and not write.by_where
end

local function judge(write, stored)
  local made = stored and write.coll.rules:prove(write.statement, stored)
  if made and write.coll.version_type == "timestamp" then
    adopt_timestamp(write.witness or write, made, stored)
  end
  if made then
    return "landed"
  end
  return stored and made == false and can_disprove(write) and "missed" or nil
end

---A write that is shown to have landed also learns its timestamp.
---@param writes mongo_occ.Write[] Of one collection.
---@param deadline number
---@return table<mongo_occ.Write, "landed"|"missed"> proved
function proof.seek(writes, deadline)
  local wanted, proved = {}, {}
  for i, write in ipairs(writes) do
    local target = write.target
    wanted[i] = type(target) == "string" and keys.of(target) or target
  end
  local states = read.many(writes[1].coll, wanted, transport.halfway(deadline, transport.GRACE))
  for i, stored in ipairs(states or {}) do
    proved[writes[i]] = not writes[i].returned and judge(writes[i], stored) or nil
  end
  return proved
end

return proof
