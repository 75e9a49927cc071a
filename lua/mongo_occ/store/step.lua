-- One run of a caller's function on one state, and the write that comes of it.

local check = require("mongo_occ.check")
local conflict = require("mongo_occ.store.conflict")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local leased = require("mongo_occ.store.leased")
local markers = require("mongo_occ.markers")
local once = require("mongo_occ.store.once")
local validate = require("mongo_occ.store.validate")
local write = require("mongo_occ.store.write")

---What one run came to. Nothing has been sent.
---@class mongo_occ.Proposal
---@field state mongo_occ.State|false The document afterwards; false for none.
---@field job? mongo_occ.Job The write that stores it, if that was made along with it.
---@field doc? table
---@field changed? boolean
---@field created? boolean
---@field deleted? boolean
---@field replaces? boolean
---@field replayed? boolean
---@field is_written? boolean A write that it shared has shown its state to be current.
---@field failure? mongo_occ.Failure
---@field raised? { [1]: any }

local step = {}

local DROPPED = "in modify, occ.replace(new) writes nothing unless you return it;"
  .. " occ.insert and occ.update are for the function of transact to return"

local function failed(state, problem)
  return { state = state, failure = problem }
end

---The table that a function is to be given, unless the task ends before that.
---@param task mongo_occ.Task
---@param stored mongo_occ.State|false
---@return mongo_occ.Proposal
function step.open(task, stored)
  ---@type mongo_occ.Collection, any, any
  local coll, state, message = task.coll, stored, nil
  if not stored and (not task.create or task.if_match) then
    return failed(stored, conflict.with(coll, false))
  elseif not stored then
    state, message = coll.rules:first(task.create)
  end
  local version
  if state then
    version, message = coll.rules:version(state)
  end
  if not version then
    return failed(stored, failure.new("invalid", message))
  end
  local replayed, reused
  if task.once then
    replayed, reused = once.is_repeat(task.once, state)
  end
  local refusal = reused or not replayed and leased.refusal(task, stored)
  if refusal then
    return failed(stored, refusal)
  end
  if
    task.if_match
    and not replayed
    and not core.if_match(task.if_match, coll.rules:etag(state))
  then
    return failed(stored, conflict.of_tags(coll, stored --[[@as mongo_occ.State]], task.if_match))
  end
  local doc, problem = held.open(coll, state, "argument")
  if not doc then
    return failed(stored, problem)
  end
  held.find(doc, "argument").key = task.key
  return { state = state, doc = doc, created = not stored, replayed = replayed }
end

---Takes in the edits that were made to a proposal's table.
---@param task mongo_occ.Task
---@param proposal mongo_occ.Proposal
---@param once_entry? string Of the key to record.
---@param with_write? boolean It will be written by itself.
---@return mongo_occ.Proposal
function step.close(task, proposal, once_entry, with_write)
  local coll, state, created = task.coll, proposal.state, proposal.created
  local how = proposal.replaces and (created and "recreates" or "replaces")
    or (created and "creates" or "edits")
  local refusal = held.take_failed_edit(proposal.doc)
  if refusal then
    return failed(not created and state, refusal)
  end
  with_write = with_write and not created
  local after, job =
    coll.rules:edit(coll.layout, state, proposal.doc, how, once_entry, with_write, task.key)
  local problem = after == nil and failure.new("invalid", job)
    or (after or created)
      and coll.validate
      and validate.state(coll, after or state --[[@as mongo_occ.State]])
  if problem then
    return failed(not created and state, problem)
  end
  proposal.state, proposal.job, proposal.changed = after or state, job, created or after ~= false
  return proposal
end

---The failure for a function that returned nil or false, if it did.
---@param ... any What it returned.
---@return mongo_occ.Failure?
function step.decline(...)
  local verdict, reason = ...
  if select("#", ...) > 0 and not verdict then
    local problem = failure.new("aborted", "the function declined")
    problem.reason = reason
    return problem
  end
end

local function interpret(task, stored, proposal, with_write, made, ...)
  local verdict, declined = ..., step.decline(...)
  local whole = verdict and markers.replacement(verdict)
  if declined then
    return failed(stored, declined)
  elseif made > (whole and 1 or 0) then
    check.misuse(DROPPED)
  elseif rawequal(verdict, markers.DELETE) then
    if task.once then
      return failed(stored, failure.new("invalid", "a deleted document cannot remember a once key"))
    end
    return { state = false, doc = proposal.doc, deleted = true, changed = stored ~= false }
  elseif whole then
    proposal.doc, proposal.replaces = whole, true
  elseif verdict ~= nil and verdict ~= true and not rawequal(verdict, proposal.doc) then
    check.misuse(
      "the function returned a %s; return nothing to save its changes, or occ.replace(t)",
      type(verdict)
    )
  end
  local before = proposal.state
  proposal = step.close(task, proposal, task.once_entry, with_write)
  local hidden = task.once
    and proposal.changed
    and core.hiding_fault(task.key, before, proposal.state)
  return hidden and failed(stored, failure.new("invalid", hidden)) or proposal
end

---@param task mongo_occ.Task
---@param stored mongo_occ.State|false
---@param attempt integer
---@param with_write? boolean It will be written by itself.
---@return mongo_occ.Proposal
function step.run(task, stored, attempt, with_write)
  local proposal = step.open(task, stored)
  if proposal.failure or proposal.replayed then
    return proposal
  end
  return interpret(
    task,
    stored,
    proposal,
    with_write,
    markers.watch(task.fn, proposal.doc, attempt)
  )
end

---As `run`, but what the function raises is kept in the proposal.
---@param task mongo_occ.Task
---@param stored mongo_occ.State|false
---@param ... any
---@return mongo_occ.Proposal
function step.try(task, stored, ...)
  local ok, result = pcall(step.run, task, stored, ...)
  return ok and result or { state = stored, raised = { result } }
end

---The write that takes a document from a state to a proposal's.
---@param coll mongo_occ.Collection
---@param before mongo_occ.State|false
---@param proposal mongo_occ.Proposal
---@return mongo_occ.Write?, mongo_occ.Failure?
function step.write(coll, before, proposal)
  if proposal.job then
    return write.new(proposal.job, proposal.state)
  end
  return write.new(coll.rules:write(before, proposal.state))
end

---Sends that write. Returns what is stored afterwards.
---@param call mongo_occ.Call
---@param task mongo_occ.Task
---@param before mongo_occ.State|false
---@param proposal mongo_occ.Proposal
---@return mongo_occ.State|false|nil, mongo_occ.Failure?
function step.commit(call, task, before, proposal)
  local made, problem = step.write(task.coll, before, proposal)
  problem = problem or write.send(call, made --[[@as mongo_occ.Write]])
  if not made or problem then
    return nil, before and problem or conflict.of_creator(call, task, problem)
  end
  return made.state
end

---How the document of a `modify` is read and written: directly, as here, or by turn.
---@class mongo_occ.Access
---@field marked? mongo_occ.State The last state that it read, if that shows that it has the turn.
step.Direct = {}

---@param call mongo_occ.Call
---@param task mongo_occ.Task
---@param freshness? mongo_occ.Freshness
---@return mongo_occ.State|false|nil, mongo_occ.Failure?
function step.Direct.read(_, call, task, freshness)
  return leased.read(call, task, freshness)
end

---@param call mongo_occ.Call
---@param task mongo_occ.Task
---@param before mongo_occ.State|false
---@param proposal mongo_occ.Proposal
---@return mongo_occ.State|false|nil stored, mongo_occ.Failure?
function step.Direct.commit(_, call, task, before, proposal)
  return step.commit(call, task, before, proposal)
end

---Ends its turn, if it has one, without a commit.
---@type fun(self: mongo_occ.Access, call: mongo_occ.Call, task: mongo_occ.Task)
step.Direct.give_back = function() end

---The document that a caller gets once its proposal's state is known to be stored.
---@param coll mongo_occ.Collection
---@param proposal mongo_occ.Proposal
---@return table
function step.deliver(coll, proposal)
  local doc, state = assert(proposal.doc), proposal.state
  if not state then
    return doc
  elseif proposal.replaces then
    return (assert(held.open(coll, state)))
  elseif proposal.changed then
    doc[coll.field] = held.version(coll, state)
  end
  return held.hold(coll, doc, state)
end

return step
