-- One entry of a `transact`: a document that its function is given, and that the transaction guards
-- whether or not it changes. A lease makes an entry of its own kind, which overrides these methods.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local new_task = require("mongo_occ.call.task").new
local step = require("mongo_occ.store.step")
local write = require("mongo_occ.store.write")

---@class mongo_occ.Entry
---@field task mongo_occ.Task
---@field stored mongo_occ.State|false What this attempt has read.
---@field opened mongo_occ.State|false What the function was given.
---@field proposal mongo_occ.Proposal
---@field keeps_key? boolean Its write records the `once` key.
---@field last_update? mongo_occ.Write A further write that follows its own.
---@field made mongo_occ.Write
local Entry = {}
Entry.__index = Entry

local entry = { Plain = Entry }

local OPTIONS = { create = "table", if_match = "string" }

---@param call mongo_occ.Call
---@param given any
---@param place integer
---@return mongo_occ.Entry
function entry.new(call, given, place)
  local coll = type(given) == "table" and given[1] ---@type any
  local record = coll == nil and held.find(given.doc)
  if record and record.owner then
    return record.owner:entry(call, given.doc)
  elseif type(coll) ~= "table" or not coll.rules then
    check.misuse("entry %d must be { collection, key } or a lease", place)
  end
  for name, value in pairs(given) do
    if name ~= 1 and name ~= 2 and type(value) ~= OPTIONS[name] then
      local message =
        'entry %d takes a collection, a key, a create table and if_match text, not "%s"'
      check.misuse(message, place, tostring(name))
    end
  end
  local opts = { create = given.create, if_match = given.if_match }
  return setmetatable({ task = new_task(call, coll, given[2], opts) }, Entry)
end

---Called after the read. It returns true if it has waited, and is then called again.
---@type fun(self: mongo_occ.Entry, call: mongo_occ.Call): boolean?, mongo_occ.Failure?
Entry.catch_up = function() end

---Called just before the transaction is sent. A problem cancels that. It must not wait.
---@type fun(self: mongo_occ.Entry): mongo_occ.Failure?
Entry.begin = function() end

---Called when the wait for the transaction has ended.
---@type fun(self: mongo_occ.Entry)
Entry.finish = function() end

---Makes the table that the function is to be given.
function Entry:open()
  self.proposal, self.keeps_key = step.open(self.task, self.stored), false
  self.opened = self.proposal.state
end

---Takes in what the function has done to that table.
---@param is_deleted? boolean
---@return mongo_occ.Failure?
function Entry:close(is_deleted)
  local proposal = self.proposal
  if is_deleted then
    proposal.deleted, proposal.changed = true, not proposal.created
  else
    self.proposal = step.close(self.task, proposal)
  end
  return self.proposal.failure
end

---Whether a second read shows what the function was given.
---@param stored mongo_occ.State|false
---@return boolean
function Entry:is_still(stored)
  return stored == self.stored
end

---@return mongo_occ.Job?, any
local function job_of(self)
  local proposal, rules = self.proposal, self.task.coll.rules
  local after, message = proposal.state, nil
  if proposal.deleted and not proposal.created then
    after = false
  elseif self.keeps_key then
    after, message = core.once_add(rules, after, self.task.once_entry, not proposal.changed)
  elseif not (proposal.changed or proposal.created) then
    return rules:touch(after)
  end
  if message then
    return nil, message
  end
  return rules:write(self.stored, after)
end

---Makes its member of the transaction, which is `made`. It does not wait.
---@return mongo_occ.Failure?
function Entry:write()
  local made, problem = write.new(job_of(self))
  self.made = made --[[@as mongo_occ.Write]]
  self.last_update = nil
  return problem
end

---Only an insert guards the absence of a document. So one that was to be created, and was then
---deleted, is inserted all the same. This is the write that takes it out again.
---@return mongo_occ.Write?
function Entry:clean_up()
  if self.proposal.deleted and self.proposal.created then
    local key = core.id_key(self.made.state)
    return (write.new(self.task.coll.rules:update({ key = key }, "delete")))
  end
end

---What the call returns for it, once the transaction has landed.
---@param _ mongo_occ.Call
---@return table
function Entry:deliver(_)
  local coll, proposal = self.task.coll, self.proposal
  if self.last_update then
    return (
      assert(held.open(coll, self.last_update.state --[[@as mongo_occ.State]]))
    )
  end
  local state, changed =
    not proposal.deleted and self.made.state, proposal.changed or self.keeps_key
  return step.deliver(coll, { doc = proposal.doc, state = state, changed = changed })
end

---The same for a replay. That stores nothing, so a document that it would create is still missing.
---@return table|false
function Entry:deliver_replay()
  return self.stored and held.open(self.task.coll, self.stored) or false
end

---@return { created: boolean, changed: boolean, deleted: boolean }
function Entry:info()
  local proposal = self.proposal
  return {
    created = proposal.created and not proposal.deleted or false,
    changed = proposal.changed or self.last_update ~= nil,
    deleted = proposal.deleted and not proposal.created or false,
  }
end

---Chooses the entries whose writes record the `once` key: each that has changed or, if a repeat
---could find none of those, the first that is unchanged.
---@param entries mongo_occ.Entry[]
---@return mongo_occ.Failure?
function entry.place_once_key(entries)
  local is_kept, unchanged, hidden = false, nil, nil
  for _, one in ipairs(entries) do
    local proposal = one.proposal
    if proposal.changed and not proposal.deleted then
      hidden = core.hiding_fault(one.task.key, one.opened, proposal.state)
      one.keeps_key, is_kept = true, is_kept or not hidden
    elseif not proposal.deleted then
      unchanged = unchanged or one
    end
  end
  if not (is_kept or unchanged) then
    return failure.new("invalid", hidden or "once needs a document that is not deleted")
  elseif not is_kept then
    unchanged.keeps_key = true
  end
end

return entry
