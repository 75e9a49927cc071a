-- An orphan is a lease that no program will release: its `acquire` failed or was killed, its table
-- cannot be saved, or its document has left its scope. The client's other leases keep it from
-- expiring, so it must be removed.

local core = require("mongo_occ.core")
local held = require("mongo_occ.store.held")
local read = require("mongo_occ.store.read")
local state = require("mongo_occ.lease.state")
local unsaved = require("mongo_occ.lease.unsaved")
local write = require("mongo_occ.store.write")

---The write that takes a lease.
---@class mongo_occ.FirstWrite
---@field before mongo_occ.State|false What it expects to find.
---@field after mongo_occ.State
---@field job? mongo_occ.Job While `acquire` may be waiting for it.

local orphan = {}

-- For how many seconds the keeper clears orphans, one by one, before it sees to other things.
local SPELL = 1

---The next version of a state, with the same content; and that content as a table.
---@param coll mongo_occ.Collection
---@param stored mongo_occ.State
---@return mongo_occ.State?, any
function orphan.advance(coll, stored)
  local doc, problem = held.decode(coll, stored)
  if not doc then
    return nil, problem and problem.message
  end
  local after, message = coll.rules:edit(coll.layout, stored, doc, "overwrites")
  return after, after and doc or message
end

---Whether it is a lease whose `acquire` may still be waiting for its write.
---@param self mongo_occ.Lease
---@return boolean
function orphan.is_in_flight(self)
  local job = self.first_write and self.first_write.job
  return job ~= nil and job:limit() ~= nil
end

local function is_cleared(self, deadline)
  local coll = self.coll.whole or self.coll
  local call, first = self.holder:begin(deadline), self.first_write
  local before = first and first.before
  local key = first and first.after or self.record.state
  local stored = read.one(call, { coll = coll, key = key }, "all_seen")
  if not stored then
    -- Nothing can shut out an insert, so it is watched for.
    return stored == false and (before ~= false or core.now() > self.give_up)
  end
  local is_ours = self.fence:holds(stored)
  if not (is_ours or before and read.confirms(coll, before, stored)) then
    return true
  end
  local after = orphan.advance(coll, stored)
  local made = after
    and write.new(coll.rules:write(stored, is_ours and self.fence:lift(after) or after))
  return made and not write.send(call, made)
end

---Makes one attempt to keep the orphans' tables, and then to take their notes out of their
---documents, or to keep those from landing.
---@param leases mongo_occ.Lease[]
---@param deadline? number
function orphan.clear_all(leases, deadline)
  unsaved.keep(leases, deadline)
  local limit = math.min(core.now() + SPELL, deadline or math.huge)
  for _, lease in ipairs(leases) do
    if lease.state == "acquiring" then
      state.change(lease, "orphaned")
    end
    -- Its `acquire` may have come back for it after all.
    if lease.state == "orphaned" or lease.state == "unsaveable" then
      local is_free = not lease.unsaved and core.now() < limit and is_cleared(lease, deadline)
      state.advance(lease, is_free and "ended" or "orphaned")
    end
  end
end

return orphan
