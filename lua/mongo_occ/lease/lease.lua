-- One lease, and its public methods.

local check = require("mongo_occ.check")
local owner = require("mongo_occ.lease.owner")
local report = require("mongo_occ.report")
local saves = require("mongo_occ.lease.saves")
local state = require("mongo_occ.lease.state")

---@class mongo_occ.Lease
---@field doc table It cannot be assigned.
---@field table table Where `doc` is kept.
---@field coll mongo_occ.Collection
---@field given any Its key, as the caller wrote it.
---@field opts mongo_occ.AcquireOptions With their defaults.
---@field holder mongo_occ.Holder
---@field fence mongo_occ.Fence
---@field owner mongo_occ.LeaseOwner
---@field record mongo_occ.Record Of its table, once it is held.
---@field first_write? mongo_occ.FirstWrite Until that has been seen to land.
---@field state mongo_occ.LeaseState Only `state.change` sets it.
---@field why? string What `on_end` hears.
---@field last_failure? mongo_occ.Failure Of a background save or a release, until a save succeeds.
---@field unsaved? mongo_occ.Unsaved Until that is stored.
---@field waiter any While it is held: a job that ends when another has changed its document.
---@field idle_state? mongo_occ.State Its table's state, when a save last had nothing to write.
---@field due number When its next background save is.
---@field skip_autosave_until number A release of many leases is saving it.
---@field saving_until number The deadline of a save that is under way.
---@field busy_until number The keeper leaves it alone. A flag would outlast a killed task.
---@field give_up number When the keeper stops trying to release or clear it.
local Lease = { __name = "mongo_occ.lease" }

function Lease:__index(name)
  return name == "doc" and rawget(self, "table") or Lease[name]
end

function Lease:__newindex(name, value)
  if name == "doc" then
    check.misuse("lease.doc cannot be replaced, since the lease saves that table; edit it in place")
  end
  rawset(self, name, value)
end

local lease = {}

---@param fields table Its `doc`, `coll`, `given`, `opts`, `holder`, `fence` and `first_write`.
---@return mongo_occ.Lease
function lease.new(fields)
  fields.table, fields.doc = fields.doc, nil
  fields.state, fields.owner = "acquiring", owner.new(fields)
  fields.due, fields.give_up = math.huge, math.huge
  fields.skip_autosave_until, fields.saving_until, fields.busy_until = 0, 0, 0
  return setmetatable(fields, Lease)
end

local function check_self(self)
  if getmetatable(self) ~= Lease then
    check.misuse("call a lease's methods with a colon, as in lease:save()")
  end
end

local function save_one(self, opts, releases)
  check_self(self)
  self.holder.keeper:start()
  return saves.run({ self }, { opts = opts, releases = releases })[1].problem
end

---Saves the table now, and merges other writers' changes into it.
---@param opts? mongo_occ.SaveOptions
---@return table? doc, string?, mongo_occ.Failure
function Lease:save(opts)
  local problem = save_one(self, opts)
  return report.results(self.coll, self.given, self.doc, problem)
end

---Saves the table and lets go of it, in one write. If that fails, the lease goes on for now.
---@param opts? mongo_occ.SaveOptions
---@return true?, string?, mongo_occ.Failure
function Lease:release(opts)
  local problem = save_one(self, opts, true)
  return report.results(self.coll, self.given, true, problem)
end

---Nobody is there to see a failure, so `on_error` hears of it and the keeper tries again.
function Lease:__close()
  if state.saves(self) then
    saves.run({ self }, { releases = true, in_background = true })
    state.advance(self, "leaving", "released")
  end
end

---Whether it is certain that no other server has the document.
---@return boolean
function Lease:is_held()
  check_self(self)
  local holder, record = self.holder, self.record
  return state.saves(self)
    and not (self.fence.lost or self.why == "lost" or holder.client.closed)
    and self.fence:holds((record.write or record).state) -- An open release may have landed.
    and holder:held_until() > 0
end

return lease
