-- The retry helper: read, call the function, write, and start again on a conflict.

local cluster = require("mongo_occ.store.cluster")
local confirm = require("mongo_occ.store.confirm")
local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local lane = require("mongo_occ.combine.lane")
local leased = require("mongo_occ.store.leased")
local read = require("mongo_occ.store.read")
local recall = require("mongo_occ.once.recall")
local report = require("mongo_occ.report")
local retry = require("mongo_occ.call.retry")
local step = require("mongo_occ.store.step")
local new_task = require("mongo_occ.call.task").new
local turn = require("mongo_occ.combine.turn")

---@class mongo_occ.Info
---@field attempts integer
---@field changed boolean Whether anything was written.
---@field created boolean
---@field deleted boolean
---@field replayed boolean The `once` key had been used, so the function was not called.

---What one `modify` carries from one attempt to the next.
---@class mongo_occ.Modifying
---@field task mongo_occ.Task
---@field access mongo_occ.Access For its attempts alone.
---@field caller? mongo_occ.Caller If it may be served in a group.
---@field assumed? mongo_occ.State The state to try before reading one.
---@field was_stale? boolean An attempt that wrote nothing was not confirmed.

local modify = {}

---One attempt with no other caller.
---@param call mongo_occ.Call
---@param self mongo_occ.Modifying
---@return mongo_occ.Proposal
local function attempt_alone(call, self)
  local task, access = self.task, self.access
  ---@type any, mongo_occ.Failure?
  local before, problem = self.assumed, nil
  local is_unconfirmed = before or call.freshness and not self.was_stale
  if not before then
    before, problem = access:read(call, task, is_unconfirmed and "own_writes" or nil)
  end
  if before ~= nil and task.once then
    before, problem = recall.one(call, { task }, before)
  end
  if before == nil then
    return { state = false, failure = problem }
  end
  local proposal = step.run(task, before, call.attempt, true)
  -- A write proves for itself that its state was current. Any other result needs a read for that.
  local stored
  if proposal.changed then
    stored, problem = access:commit(call, task, before, proposal)
    proposal.state, proposal.failure = stored or false, problem
    return proposal
  end
  access:give_back(call, task)
  if is_unconfirmed then
    stored, problem = read.one(call, task)
    if stored == nil or not confirm.is_unchanged(task.coll, before, stored) then
      proposal.failure = problem or failure.missed()
    end
  end
  return proposal
end

---@return mongo_occ.Proposal, boolean? grouped
local function propose(call, self)
  -- A call that has its turn would wait in the lane for its own mark.
  if not self.caller or self.access.marked then
    return attempt_alone(call, self)
  end
  return lane.attempt(self.caller, function(has_waited)
    self.assumed = not has_waited and self.assumed or nil
    return attempt_alone(call, self)
  end)
end

---@param call mongo_occ.Call
---@param self mongo_occ.Modifying
local function attempt(call, self)
  local task, proposal, grouped = self.task, propose(call, self)
  task.proposal = proposal
  if
    not (proposal.changed or proposal.failure or proposal.is_written) and confirm.is_needed(call)
  then
    confirm.proposals(call, { task })
    self.was_stale = proposal.failure ~= nil
  end
  -- There is no back-off where the lane has done that already, where only a `from`, a read or an
  -- entity tag was old, or where other writers are waiting for this call's turn to end.
  local hurries = grouped
    or self.assumed ~= nil
    or (self.was_stale and not proposal.changed)
    or (task.if_match ~= nil and call.attempt == 1)
    or self.access.marked ~= nil
  self.assumed = nil
  return retry.note(call, task, proposal.failure) and { task } or nil, hurries
end

---The state that the option `from` stands for, if the first attempt can do without a read.
---@return mongo_occ.State?, mongo_occ.Failure?
local function assume(task, doc)
  local coll = task.coll
  local record = held.record(doc, coll)
  if coll.rules:edit(coll.layout, record.state, doc) ~= false then
    return failure.invalid("the from document has unsaved edits; save it first")
  elseif core.key_finds(task.key, record.state) then
    local must_read = coll.fair
      or task.once
      or record.write
      or leased.refusal(task, record.state)
      or cluster.is_foreign(coll.client, record)
    return not must_read and record.state or nil
  elseif not (coll.defaults.collation and type(task.given) == "table") then
    -- Only the server can compare by a collation, so there the first attempt reads after all.
    return failure.invalid("the from document does not have this key")
  end
end

---Decides how the call goes: directly or by turn, and whether it may join a group.
---@param call mongo_occ.Call
---@param task mongo_occ.Task
---@return mongo_occ.Modifying
local function plan(call, task)
  local coll, adapter = task.coll, call.client.host
  local combines = coll.combines and adapter.spawn and host.suspends(adapter)
  return {
    task = task,
    access = coll.fair and turn.new() or step.Direct,
    caller = combines and { call = call, task = task } or nil,
  }
end

---Whether the failure should suggest `fair`: a slow function never wins against fast writers.
local function needs_turns(call, task)
  return task.problem.kind == "exhausted"
    and call.attempt > turn.LOSSES
    and call.attempt < (context.option(call, "attempts") or math.huge)
    and not (task.coll.fair or task.coll.guards_document)
end

---@param call mongo_occ.Call
---@param given any The key.
---@param fn function
---@return table? doc
---@return mongo_occ.Info|string info Or the failure's message.
---@return mongo_occ.Failure?
function modify.run(call, given, fn)
  local task = new_task(call, call.coll, given, call.opts, fn)
  local self = plan(call, task)
  if call.opts.from and not task.problem then
    self.assumed, task.problem = assume(task, call.opts.from)
  end
  if not task.problem then
    retry.run(call, function()
      return attempt(call, self)
    end)
    self.access:give_back(call, task)
  end
  if task.problem then
    if needs_turns(call, task) then
      task.problem.message = task.problem.message
        .. "; to take turns with faster writers, set fair = true in each program"
    end
    return report.failed(call.coll, given, task.problem)
  end
  local proposal = assert(task.proposal)
  local info = {
    attempts = call.attempt,
    changed = proposal.changed or false,
    created = proposal.created or false,
    deleted = proposal.deleted or false,
    replayed = proposal.replayed or false,
  }
  return step.deliver(call.coll, proposal), info
end

return modify
