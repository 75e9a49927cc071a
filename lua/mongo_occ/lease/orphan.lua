-- An orphan is a lease that no program will release: its `acquire` failed or was killed, or its
-- last save kept failing. The client's other leases keep it from expiring, so it must be removed.

local core = require("mongo_occ.core")
local held = require("mongo_occ.store.held")
local read = require("mongo_occ.store.read")
local state = require("mongo_occ.lease.state")
local write = require("mongo_occ.store.write")

---The write that takes a lease.
---@class mongo_occ.FirstWrite
---@field before mongo_occ.State|false What it expects to find.
---@field after mongo_occ.State
---@field job? mongo_occ.Job While `acquire` may be waiting for it.

local orphan = {}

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

---Gives up a lease that the program has had. Its table keeps its edits.
---@param self mongo_occ.Lease
function orphan.make(self)
  self.fence:lose("has expired before its last save could land")
  state.change(self, "orphaned")
end

---Whether it is a lease whose `acquire` may still be waiting for its write.
---@param self mongo_occ.Lease
---@return boolean
function orphan.is_in_flight(self)
  local job = self.first_write and self.first_write.job
  return job ~= nil and job:limit() ~= nil
end

local function is_cleared(self, deadline)
  local coll, call, first = self.coll, self.holder:begin(deadline), self.first_write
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

---Makes one attempt to take an orphan's note out of its document, or to keep it from landing.
---@param self mongo_occ.Lease
---@param deadline? number
function orphan.clear(self, deadline)
  if self.state == "acquiring" then
    state.change(self, "orphaned")
  end
  -- Its `acquire` may have come back for it after all.
  if self.state == "orphaned" and is_cleared(self, deadline) then
    state.advance(self, "ended")
  end
end

return orphan
