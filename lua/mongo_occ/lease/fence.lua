-- The note that a lease keeps in its document. Each write of the lease puts a new number in it, so
-- the stored note shows both whose the document is and which write landed last.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local leased = require("mongo_occ.store.leased")

---@class mongo_occ.LeaseNote
---@field id string
---@field write integer
---@field holder? string Its record's `_id`. A lease that has been released has none.
---@field name? string

---One lease's side of the note.
---@class mongo_occ.Fence: mongo_occ.LeaseNote
---@field rules any
---@field lost? mongo_occ.Failure Once the stored document has been seen without this lease.
local Fence = {}
Fence.__index = Fence

local fence = {}

local LEASE, EARLIER = "lease", "earlier"
-- How many earlier leases a document remembers the last write of.
local REMEMBERED = 8

local function read(rules, state, name)
  local bytes = state and rules:note(state, name)
  return bytes and core.decode(bytes) or {}
end

---@param rules any
---@param holder string
---@param name string
---@return mongo_occ.Fence
function fence.new(rules, holder, name)
  local self = { rules = rules, id = core.random_id(), write = 0, holder = holder, name = name }
  return setmetatable(self, Fence)
end

---@param state mongo_occ.State|false
---@return boolean
function Fence:holds(state)
  local note = leased.note(self.rules, state)
  return note ~= nil and note.id == self.id
end

---Refuses every later save.
---@param what string
---@return mongo_occ.Failure
function Fence:lose(what)
  local message = "the lease %s; only a new acquire can go on"
  self.lost = self.lost or failure.new("lease_lost", message:format(what))
  return self.lost
end

---The failure of a save that meets this state, unless the lease holds it.
---@param state mongo_occ.State
---@return mongo_occ.Failure?
function Fence:refuse(state)
  if not (self.lost or self:holds(state)) then
    local note = read(self.rules, state, LEASE)
    local what = note.id == self.id and "has been released" or "has gone to another holder"
    self:lose(what).holder = note.name
  end
  return self.lost
end

---A state as the lease's next write stores it. The table has taken in its log, which starts afresh.
---@param state mongo_occ.State
---@param releases? boolean
---@return mongo_occ.State
function Fence:stamp(state, releases)
  self.write = self.write + 1
  local note = { id = self.id, write = self.write }
  if releases then
    return self.rules:with_note(state, LEASE, core.encode(note))
  end
  note.holder, note.name = self.holder, self.name
  return self.rules:with_note(state, LEASE, self.rules:with_empty_log(core.encode(note)))
end

---The signs of a note that has these fields: as the document's lease, or among the earlier ones.
local function signs(fields)
  return core.encode({ [LEASE] = fields, [EARLIER .. ".leases"] = fields })
end

---The job of the lease's next write, and its state; or nil and a message. If its reply is lost, its
---own number in the note shows that it has landed, and another number that it has not.
---@param rules any
---@param before mongo_occ.State
---@param after mongo_occ.State
---@param releases? boolean
---@return mongo_occ.Job?, any
function Fence:save(rules, before, after, releases)
  local job, state = rules:write(before, self:stamp(after, releases))
  if job then
    job:add_evidence(signs({ id = self.id, write = self.write }), signs({ id = self.id }))
  end
  return job, state
end

---The same for its first write, which counts only while the lease is in the document. It keeps the
---last holder's note, from which that holder can learn what became of its own last write.
---@param before mongo_occ.State|false
---@param state mongo_occ.State
---@return mongo_occ.Job?, any
function Fence:take(before, state)
  local last = read(self.rules, state, LEASE)
  if last.id then
    local leases = read(self.rules, state, EARLIER).leases or {}
    table.insert(leases, 1, { id = last.id, write = last.write })
    leases[REMEMBERED + 1] = nil
    state = self.rules:with_note(state, EARLIER, core.encode({ leases = leases }))
  end
  local job, after = self.rules:write(before, self:stamp(state))
  if job then
    job:add_evidence(core.encode({ [LEASE] = { id = self.id, holder = self.holder } }))
  end
  return job, after
end

---A state without the lease, which still shows the last of its writes that landed.
---@param state mongo_occ.State
---@return mongo_occ.State
function Fence:lift(state)
  local note = { id = self.id, write = read(self.rules, state, LEASE).write }
  return self.rules:with_note(state, LEASE, core.encode(note))
end

return fence
