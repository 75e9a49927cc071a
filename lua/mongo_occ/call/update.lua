-- Updates that need no version. The server advances it where an update can express that; any other
-- document is read first, and written at the version that it has.

local change = require("mongo_occ.call.change")
local conflict = require("mongo_occ.store.conflict")
local context = require("mongo_occ.call.context")
local failure = require("mongo_occ.failure")
local filtered = require("mongo_occ.call.filtered")
local held = require("mongo_occ.store.held")
local new_task = require("mongo_occ.call.task").new
local once = require("mongo_occ.store.once")
local pin = require("mongo_occ.store.pin")
local read = require("mongo_occ.store.read")
local recall = require("mongo_occ.once.recall")
local report = require("mongo_occ.report")
local write = require("mongo_occ.store.write")

---One `update` or `update_first`.
---@class mongo_occ.Updating
---@field task mongo_occ.Task It has no key where the change has a filter.
---@field change mongo_occ.Change
---@field doc? table Unless the caller wants none.
---@field created boolean
---@field replayed boolean

local update = {}

---@param call mongo_occ.Call
---@param self mongo_occ.Updating
---@param stored? mongo_occ.State|false What the write was made from.
local function send(call, self, stored, made, problem)
  local task = self.task
  problem = problem or write.send(call, made)
  if problem then
    return stored == false and conflict.of_creator(call, task, problem) or problem
  end
  self.created = stored == false
  if self.change.returning then
    self.doc, problem = change.deliver(self.change, made, stored, task.create)
  end
  return problem
end

---@return any stored, mongo_occ.Failure?
local function read_stored(call, self, freshness)
  local task = self.task
  if not task.key then
    return filtered.choose(call, self.change)
  end
  local stored, problem = read.one(call, task, freshness)
  if stored ~= nil and task.once then
    stored, problem = recall.one(call, { task }, stored)
    self.change.once_entry = task.once_entry
  end
  return stored, problem
end

---A `once` key needs a read to find the document's archive, and a `where` key to find its one
---document. The write still needs no version.
local function send_at_any_version(call, self)
  local task, wanted = self.task, self.change
  if task.once or pin.is_needed(task) then
    local stored, problem = read_stored(call, self, "own_writes")
    if stored == false and not task.create then
      return conflict.with(task.coll, false)
    elseif not stored or task.once and not once.is_absent(task.once, stored) then
      return problem or failure.missed()
    elseif task.once and stored == wanted.seen then
      return failure.missed() -- It has missed on this very state, so no trim was to blame.
    end
    wanted.key, wanted.seen = pin.key_of(task, stored), stored
  end
  local problem = send(call, self, nil, write.new(task.coll.rules:update(wanted, "unread")))
  if task.once and problem and problem.kind == "missed" then
    -- A document so busy that a trim overtakes a write would starve one that has a version.
    return send_at_any_version(call, self)
  end
  return problem
end

local attempt

local function read_and_send(call, self)
  local task, stored, problem = self.task, read_stored(call, self)
  if stored and task.once then
    self.replayed, problem = once.is_repeat(task.once, stored)
  end
  if problem or self.replayed and not self.change.returning then
    return problem
  elseif self.replayed then
    self.doc, problem = held.open(task.coll, stored)
    return problem
  end
  local has_ended, unsure = change.clear_way(call, self.change, stored)
  if has_ended or unsure then
    return unsure or read_and_send(call, self)
  end
  local had_room = change.fits_log(self.change, self.change.seen)
  self.change.seen = stored
  if not had_room and change.fits_log(self.change, stored) then
    return attempt(call, self) -- The write missed for the lease's sake, and still needs no version.
  elseif stored or stored == false and task.create then
    self.change.key = task.key
    return send(call, self, stored, change.write(call, self.change, stored, task.create))
  end
  return conflict.with(task.coll, false)
end

function attempt(call, self)
  if self.change.previews or change.fits_log(self.change, self.change.seen) == false then
    return read_and_send(call, self)
  end
  local problem = send_at_any_version(call, self)
  local kind = problem and problem.kind
  if kind == "missed" and self.change.is_sorted and not self.change.needs_free then
    return conflict.with(self.task.coll, false)
  elseif kind == "missed" or kind == "needs_read" then
    return read_and_send(call, self)
  end
  return problem
end

---@param call mongo_occ.Call
---@param task mongo_occ.Task
---@param wanted mongo_occ.Change
---@return any doc True where none is wanted.
---@return { created: boolean, replayed: boolean }|string? info Or the failure's message.
---@return mongo_occ.Failure?
local function run(call, task, wanted)
  local self = { task = task, change = wanted, created = false, replayed = false }
  wanted.key = task.key --[[@as string]]
  wanted.returning = call.opts.returning ~= false and (call.opts.returning or "after") or nil
  change.weigh(wanted, context.while_leased(call, task.coll))
  local problem = change.retry(call, task, function()
    return attempt(call, self)
  end)
  if problem or not (task.create or task.once) then
    return report.results(task.coll, task.given, self.doc or true, problem)
  end
  return self.doc or true, { created = self.created, replayed = self.replayed }
end

---@param call mongo_occ.Call
---@param given any The key.
---@param operators table Or a pipeline.
---@return any doc
---@return { created: boolean, replayed: boolean }|string? info Or the failure's message.
---@return mongo_occ.Failure?
function update.by_key(call, given, operators)
  local wanted, problem = change.new(call.coll, operators, call.opts.array_filters)
  local task = not problem and new_task(call, call.coll, given, call.opts)
  problem = task and task.problem or problem
  if problem or not task then
    return report.failed(call.coll, given, problem --[[@as mongo_occ.Failure]])
  end
  return run(call, task, wanted)
end

---@param call mongo_occ.Call
---@param filter any
---@param operators table Or a pipeline.
---@return table?, any, mongo_occ.Failure?
function update.first(call, filter, operators)
  local wanted, problem = filtered.change(call, filter, operators)
  if not wanted then
    return report.failed(call.coll, nil, problem --[[@as mongo_occ.Failure]])
  end
  wanted.is_sorted = call.opts.sort ~= nil
  return run(call, { coll = call.coll } --[[@as any]], wanted)
end

return update
