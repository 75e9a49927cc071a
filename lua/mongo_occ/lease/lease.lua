-- One lease: its public methods, its saves and its end.

local check = require("mongo_occ.check")
local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local notice = require("mongo_occ.notice")
local options = require("mongo_occ.options")
local report = require("mongo_occ.report")
local save = require("mongo_occ.call.save")

---@class mongo_occ.Lease
---@field doc table
---@field coll mongo_occ.Collection
---@field given any Its key, as the caller wrote it.
---@field opts mongo_occ.AcquireOptions
---@field holder mongo_occ.Holder
---@field fence mongo_occ.Fence
---@field record? mongo_occ.Record None until `acquire` returns it.
---@field due number When its next background save is.
---@field busy number Until when the keeper leaves it alone. A flag would outlast a killed task.
---@field saved_by? number The deadline of a save that is under way.
---@field leaving? string Why the keeper is to release it.
---@field give_up? number When the keeper stops trying that.
---@field may_be_released? boolean A release has been tried.
---@field spared? number Until when a release of many leases stands in for its background saves.
---@field has_ended? boolean The program has been told.
---@field complained? boolean The log has heard of its failing saves.
---@field orphan? mongo_occ.Orphan
local Lease = { __name = "mongo_occ.lease" }
Lease.__index = Lease

local lease = {}

---@param fields table
---@return mongo_occ.Lease
function lease.new(fields)
  return setmetatable(fields, Lease)
end

local function complain(self, kind, message)
  notice.tell(self.coll.client, kind, message)
end

---An error in a callback must not keep the other leases from being saved.
local function notify(self, name, ...)
  if self.opts[name] then
    local ok, problem = host.protect(self.opts[name], self, ...)
    if not ok then
      complain(self, "callback_error", failure.describe_raised("a lease's " .. name, problem))
    end
  end
end

---@param self mongo_occ.Lease
---@param why string
function lease.tell_end(self, why)
  if self.record and not self.has_ended then
    self.has_ended = true
    notify(self, "on_end", why)
  end
end

---Takes a lease out of the keeper's care.
---@param self mongo_occ.Lease
function lease.forget(self)
  local holder = self.holder
  if holder.leases[self.fence.id] then
    holder.leases[self.fence.id], holder.count = nil, holder.count - 1
    if holder.count == 0 then
      holder:retire()
      holder.keeper:wake()
    end
  end
end

local function finish(self, why)
  if not self.orphan then
    lease.forget(self)
  end
  lease.tell_end(self, why)
end

local function tell_error(self, problem)
  problem = report.about(self.coll, self.given, problem)
  if not (self.opts.on_error or self.complained) then
    self.complained = true
    complain(self, "lease_not_saved", "a lease was not saved: " .. problem.message)
  end
  notify(self, "on_error", problem)
end

local DROPPED = "no server has answered, so the last save is given up; the table keeps its edits,"
  .. " and lease:save() stores them unless another has taken the document"

---Tells the program that a lease which has expired in an outage will have no last save.
---@param self mongo_occ.Lease
function lease.drop(self)
  lease.tell_end(self, "lost")
  tell_error(self, failure.new("unavailable", DROPPED))
end

local function conclude(self, item, in_background)
  self.saved_by, self.complained = nil, self.complained and item.problem ~= nil
  if item.paths and item.paths[1] then
    notify(self, "on_change", item.paths)
  end
  local is_released = self.may_be_released and not self.fence:holds(self.record.state)
  if item.problem and in_background and not (is_released and item.unedited) then
    tell_error(self, item.problem)
  end
  if is_released then
    finish(self, self.leaving or "released")
  elseif self.fence.lost then
    finish(self, "lost")
  end
end

---@class mongo_occ.LeaseSaving
---@field releases? boolean
---@field is_automatic? boolean The program has not named these leases.
---@field in_background? boolean Nor does it see the result, so `on_error` hears of a failure.
---@field deadline? number It ends by then, if that is before its `timeout`.
---@field opts? table

---Saves leases, with a few commands for each collection.
---@param leases mongo_occ.Lease[]
---@param how mongo_occ.LeaseSaving
---@return mongo_occ.Saving[] items
function lease.save_all(leases, how)
  local groups, items = {}, {}
  for _, one in ipairs(leases) do
    -- A `refresh` may have moved the table to a collection that was opened with other options.
    local coll = one.record.coll
    local group = groups[coll] or { docs = {} }
    groups[coll], group[#group + 1], group.docs[#group + 1] = group, one, one.doc
    one.may_be_released = one.may_be_released or how.releases
    if how.releases and leases[2] then
      -- A release saves too, and thousands of background saves beside it would swamp the server.
      one.spared = core.now() + (one.opts.save_every or 0)
    end
  end
  for coll, group in pairs(groups) do
    local call = context.begin(coll.client, coll.defaults, how.opts, options.save, coll)
    call.deadline = math.min(call.deadline, how.deadline or math.huge)
    -- A lease is usually behind other writers, so a cap that suits other calls would lose its play.
    call.defaults = setmetatable({ attempts = false }, { __index = coll.defaults })
    call.releases, call.is_leased = how.releases, true
    call.is_automatic = how.in_background or how.is_automatic
    call.keeps_errors = how.in_background or leases[2] ~= nil
    for _, one in ipairs(group) do
      one.saved_by = call.deadline
    end
    for i, item in ipairs(save.each(call, group.docs)) do
      items[#items + 1] = item
      local one = group[i]
      one.spared = not how.releases and one.spared or nil
      conclude(one, item, how.in_background)
      host.breathe(coll.client.host)
    end
  end
  return items
end

local function check_self(self)
  if getmetatable(self) ~= Lease then
    check.misuse("call a lease's methods with a colon, as in lease:save()")
  end
end

local function save_one(self, opts, releases)
  check_self(self)
  self.holder.keeper:start()
  return lease.save_all({ self }, { opts = opts, releases = releases })[1].problem
end

---Saves the table now, and merges other writers' changes into it.
---@param opts? mongo_occ.SaveOptions
---@return table? doc, string?, mongo_occ.Failure?
function Lease:save(opts)
  local problem = save_one(self, opts)
  return report.results(self.coll, self.given, self.doc, problem)
end

---Saves the table and lets go of it, in one write. If that fails, the lease goes on.
---@param opts? mongo_occ.SaveOptions
---@return true?, string?, mongo_occ.Failure?
function Lease:release(opts)
  local problem = save_one(self, opts, true)
  return report.results(self.coll, self.given, true, problem)
end

---Has the keeper release a lease, and try for as long as it would take to expire.
---@param self mongo_occ.Lease
---@param why string
function lease.leave(self, why)
  if not self.leaving then
    self.leaving, self.give_up, self.busy = why, core.now() + self.holder.ttl, 0
    if self.holder.dozes then
      self.holder.keeper:wake()
    end
  end
end

---Nobody is there to see a failure, so `on_error` hears of it and the keeper tries again.
function Lease:__close()
  if self.holder.leases[self.fence.id] and not self.orphan then
    lease.save_all({ self }, { releases = true, in_background = true })
    lease.leave(self, "released")
  end
end

---Whether it is certain that no other server has the document.
---@return boolean
function Lease:is_held()
  check_self(self)
  local holder, open = self.holder, self.may_be_released and self.record.write
  return holder.leases[self.fence.id] ~= nil
    and not (self.fence.lost or self.leaving == "lost" or holder.client.closed)
    and (not self.may_be_released or self.fence:holds((open or self.record).state))
    and holder:held_until() > 0
end

return lease
