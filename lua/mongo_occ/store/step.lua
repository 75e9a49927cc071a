-- One run of a caller's function on one state, and the write that comes of it.

local check = require("mongo_occ.check")
local commit = require("mongo_occ.store.commit")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local markers = require("mongo_occ.markers")
local read = require("mongo_occ.store.read")

---What a caller wants done to one document.
---@class mongo_occ.Task
---@field coll mongo_occ.Collection
---@field given any The key, as the caller wrote it.
---@field key mongo_occ.Key
---@field fn? function
---@field create? string The content of the document to start from.
---@field once? string
---@field if_match? string

---What one run came to. Nothing has been sent.
---@class mongo_occ.Proposal
---@field state string|false The document afterwards; false for none.
---@field doc? table
---@field changed? boolean
---@field created? boolean
---@field deleted? boolean
---@field replaces? boolean
---@field replayed? boolean
---@field failure? mongo_occ.Failure
---@field raised? { [1]: any }

local step = {}

local function failed(state, problem)
  return { state = state, failure = problem }
end

---The table that a function is to be given, unless the task ends before that.
---@param task mongo_occ.Task
---@param stored string|false
---@return mongo_occ.Proposal
function step.open(task, stored)
  ---@type mongo_occ.Collection, any, any
  local coll, state, message = task.coll, stored, nil
  if not stored and (not task.create or task.if_match) then
    return failed(stored, held.conflict(coll, false))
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
  local replayed = task.once and coll.rules:remembers(state, task.once)
  if
    task.if_match
    and not replayed
    and not core.if_match(task.if_match, coll.rules:etag(state))
  then
    return failed(stored, held.conflict(coll, stored))
  end
  local doc, problem = held.decode(coll, state)
  if not doc then
    return failed(stored, problem)
  end
  return { state = state, doc = doc, created = not stored, replayed = replayed }
end

---Takes in the edits that were made to a proposal's table.
---@param task mongo_occ.Task
---@param proposal mongo_occ.Proposal
---@param once? string The key to record.
---@return mongo_occ.Proposal
function step.close(task, proposal, once)
  local state = proposal.state --[[@as string]]
  local how = { replaces = proposal.replaces, creates = proposal.created, once = once }
  local after, problem = held.next_state(task.coll, proposal.doc, state, how)
  if problem then
    return failed(not proposal.created and state, problem)
  end
  proposal.state, proposal.changed = after or state, proposal.created or after ~= false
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

local function interpret(task, stored, proposal, ...)
  local verdict, declined = ..., step.decline(...)
  local replacement = markers.replacement(verdict)
  if declined then
    return failed(stored, declined)
  elseif rawequal(verdict, markers.DELETE) then
    if task.once then
      return failed(stored, failure.new("invalid", "a deleted document cannot remember a once key"))
    end
    return { state = false, doc = proposal.doc, deleted = true, changed = stored ~= false }
  elseif replacement then
    proposal.doc, proposal.replaces = replacement, true
  elseif verdict ~= nil and verdict ~= true and not rawequal(verdict, proposal.doc) then
    check.misuse(
      "the function returned a %s; return nothing to save its changes, or occ.replace(t)",
      type(verdict)
    )
  end
  return step.close(task, proposal, task.once)
end

---@param task mongo_occ.Task
---@param stored string|false
---@param attempt integer
---@return mongo_occ.Proposal
function step.run(task, stored, attempt)
  local proposal = step.open(task, stored)
  if proposal.failure or proposal.replayed then
    return proposal
  end
  return interpret(task, stored, proposal, task.fn(proposal.doc, attempt))
end

---As `run`, but what the function raises is kept in the proposal.
---@param task mongo_occ.Task
---@param stored string|false
---@param attempt integer
---@return mongo_occ.Proposal
function step.try(task, stored, attempt)
  local ok, result = pcall(step.run, task, stored, attempt)
  return ok and result or { state = stored, raised = { result } }
end

---The write that takes a document from one state to another.
---@param coll mongo_occ.Collection
---@param before string|false
---@param after string|false
---@return mongo_occ.Write?, mongo_occ.Failure?
function step.write(coll, before, after)
  if not before then
    return commit.prepare(coll, after --[[@as string]], core.write_insert(coll.rules, after))
  elseif not after then
    return commit.prepare(coll, before, core.write_delete(coll.rules, before))
  end
  return commit.prepare(coll, before, core.write_change(coll.rules, before, after))
end

---A creator that hit a unique index has lost a race, if its key now finds a document.
---@param task mongo_occ.Task
---@param write mongo_occ.Write
---@param problem? mongo_occ.Failure
---@param deadline number
---@return mongo_occ.Failure?
function step.explain(task, write, problem, deadline)
  local kind = problem and problem.kind
  if write.action ~= "insert" or (kind ~= "exists" and kind ~= "duplicate_key") then
    return problem
  elseif kind == "exists" and not task.key.where then
    return failure.missed()
  end
  local rival, unread = read.one(task.coll, task.key, deadline)
  return rival and failure.missed() or unread or problem
end

---Sends the write between two states. Returns what is stored afterwards.
---@param task mongo_occ.Task
---@param before string|false
---@param after string|false
---@param deadline number
---@return string|false|nil, mongo_occ.Failure?
function step.commit(task, before, after, deadline)
  local write, problem = step.write(task.coll, before, after)
  if write then
    problem = step.explain(task, write, commit.one(write, deadline), deadline)
  end
  if not write or problem then
    return nil, problem
  end
  return after and write.result
end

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
