-- The retry helper: read, call the function, write, and start again on a conflict.

local attempts = require("mongo_occ.call.attempts")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local keys = require("mongo_occ.store.keys")
local lane = require("mongo_occ.combine.lane")
local read = require("mongo_occ.store.read")
local report = require("mongo_occ.report")
local retry = require("mongo_occ.call.retry")
local step = require("mongo_occ.store.step")
local task = require("mongo_occ.call.task")

---@class mongo_occ.Info
---@field attempts integer
---@field changed boolean Whether anything was written.
---@field created boolean
---@field deleted boolean
---@field replayed boolean The `once` key had been used, so the function was not called.

---@class mongo_occ.Call: mongo_occ.Task, mongo_occ.Attempting
---@field assumed? string The state to try before reading one.
---@field allowance? number How long a group waits for its function.

local modify = {}

local function nothing() end

---One attempt with no other caller. `enter` is told when it turns to its function, and back.
---@param call mongo_occ.Call
---@param enter fun(in_function: boolean)
---@return mongo_occ.Proposal
local function attempt_alone(call, enter)
  local coll, deadline, assumed = call.coll, call.policy.deadline, call.assumed
  ---@type string|false|nil, mongo_occ.Failure?
  local before, problem = assumed, nil
  if not assumed then
    before, problem = read.one(coll, call.key, deadline)
  end
  if before == nil then
    return { state = false, failure = problem }
  end
  enter(true)
  local proposal = step.run(call, before, call.attempt)
  enter(false)
  local stored
  if proposal.changed then
    stored, problem = step.commit(call, before, proposal.state, deadline)
    proposal.state, proposal.failure = stored or false, problem
  elseif assumed then
    stored, problem = read.one(coll, call.key, deadline)
    if not read.confirms(coll, assumed, stored or false) then
      proposal.failure = problem or failure.missed()
    end
  end
  return proposal
end

local function assume(call, doc)
  local record = held.record(doc, call.coll)
  local edited, problem = held.next_state(call.coll, doc, record.state)
  if edited or problem then
    return failure.new("invalid", "the from document has unsaved edits; save it first")
  elseif not keys.finds(call.key, record.state) then
    return failure.new("invalid", "the from document does not have this key")
  end
  call.assumed = not record.write and record.state or nil
end

local function attempt(call)
  local proposal, grouped
  if lane.is_open_to(call.coll) then
    proposal, grouped = lane.attempt(call, attempt_alone)
  else
    proposal = attempt_alone(call, nothing)
  end
  -- A lane backs off for its members, and a stale `from` or entity tag is no sign of a crowd.
  call.hurries, call.assumed =
    grouped or call.assumed ~= nil or (call.if_match ~= nil and call.attempt == 1), nil
  return not proposal.failure and proposal, proposal.failure, call
end

---@param coll mongo_occ.Collection
---@param given any The key.
---@param fn function
---@param opts mongo_occ.ModifyOptions
---@return table? doc
---@return mongo_occ.Info|mongo_occ.Failure info Or the failure, ready for the caller.
function modify.run(coll, given, fn, opts)
  local policy = retry.policy(opts, coll.defaults)
  local call, problem = task.new(coll, given, opts, policy.deadline)
  ---@cast call mongo_occ.Call
  problem = problem or opts.from and assume(call, opts.from) or nil
  if problem then
    return nil, report.about(coll, given, problem)
  end
  call.fn, call.policy, call.attempt = fn, policy, 1
  local proposal
  proposal, problem = attempts.run(call, attempt)
  if problem then
    return nil, problem
  end
  local info = {
    attempts = call.attempt,
    changed = proposal.changed or false,
    created = proposal.created or false,
    deleted = proposal.deleted or false,
    replayed = proposal.replayed or false,
  }
  return step.deliver(coll, proposal), info
end

return modify
