-- An orphan is a lease that no program will release: its `acquire` failed or was killed, or its
-- last save kept failing. The client's other leases keep it from expiring, so it must be removed.

local core = require("mongo_occ.core")
local held = require("mongo_occ.store.held")
local lease = require("mongo_occ.lease.lease")
local read = require("mongo_occ.store.read")
local write = require("mongo_occ.store.write")

---@class mongo_occ.Orphan: mongo_occ.Target
---@field before? mongo_occ.State|false What its first write, which may yet land, expects to find.
---@field job? mongo_occ.Job That write.

local orphan = {}

---The next version of a state, with the same content; and that content as a table.
---@param coll mongo_occ.Collection
---@param state mongo_occ.State
---@return mongo_occ.State?, any
function orphan.advance(coll, state)
  local doc, problem = held.decode(coll, state)
  if not doc then
    return nil, problem and problem.message
  end
  local after, message = coll.rules:edit(coll.layout, state, doc, "overwrites")
  return after, after and doc or message
end

---Gives up a lease that the program has had. Its table keeps its edits.
---@param self mongo_occ.Lease
function orphan.make(self)
  self.fence:lose("has expired before its last save could land")
  self.orphan, self.give_up =
    { coll = self.coll, key = self.record.state }, core.now() + self.holder.ttl
end

---Whether it is a lease whose `acquire` may still be waiting for its write.
---@param self mongo_occ.Lease
---@return boolean
function orphan.is_in_flight(self)
  local job = self.orphan and self.orphan.job
  return job ~= nil and job:limit() ~= nil
end

local function is_cleared(self, deadline)
  local coll, call, before = self.coll, self.holder:begin(deadline), self.orphan.before
  local stored = read.one(call, self.orphan, "all_seen")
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
  -- Its `acquire` may have come back for it after all.
  if self.orphan and self.fence:lose("was given up") and is_cleared(self, deadline) then
    lease.forget(self)
  end
end

return orphan
