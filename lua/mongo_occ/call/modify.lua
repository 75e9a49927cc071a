-- The retry helper: read, call the function, write, and start again on a conflict.

local confirm = require("mongo_occ.store.confirm")
local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local lane = require("mongo_occ.combine.lane")
local origin = require("mongo_occ.store.origin")
local read = require("mongo_occ.store.read")
local recall = require("mongo_occ.once.recall")
local report = require("mongo_occ.report")
local retry = require("mongo_occ.call.retry")
local step = require("mongo_occ.store.step")
local task = require("mongo_occ.call.task")
local turn = require("mongo_occ.combine.turn")

---@class mongo_occ.Info
---@field attempts integer
---@field changed boolean Whether anything was written.
---@field created boolean
---@field deleted boolean
---@field replayed boolean The `once` key had been used, so the function was not called.

---A call that is its own only task.
---@class mongo_occ.Modifying: mongo_occ.Task, mongo_occ.Retrying, mongo_occ.Contender
---@field assumed? mongo_occ.State The state to try before reading one.
---@field proposal mongo_occ.Proposal
---@field allowance? number How long a group waits for its function.
---@field was_stale? boolean An attempt that wrote nothing was not confirmed.
---@field stays_out? boolean It joins no lane.

local modify = {}

---One attempt with no other caller.
---@param call mongo_occ.Modifying
---@return mongo_occ.Proposal
local function attempt_alone(call)
  ---@type any, mongo_occ.Failure?
  local before, problem = call.assumed, nil
  local is_unconfirmed = before or call.freshness and not call.was_stale
  if not before then
    before, problem = turn.read(call, call, call, is_unconfirmed and "own_writes" or nil)
  end
  if before ~= nil and call.once then
    before, problem = recall.one(call, { call }, before)
  end
  if before == nil then
    return { state = false, failure = problem }
  end
  local proposal = step.run(call, before, call.attempt, true)
  -- A write proves for itself that its state was current. Any other result needs a read for that.
  local stored
  if proposal.changed then
    stored, problem = turn.commit(call, call, call, before, proposal)
    proposal.state, proposal.failure = stored or false, problem
    return proposal
  end
  turn.give_back(call, call, call)
  if is_unconfirmed then
    stored, problem = read.one(call, call)
    if stored == nil or not confirm.is_unchanged(call.coll, before, stored) then
      proposal.failure = problem or failure.missed()
    end
  end
  return proposal
end

local function assume(call, doc)
  local coll = call.coll
  local record = held.record(doc, coll)
  if coll.rules:edit(coll.layout, record.state, doc) ~= false then
    return failure.new("invalid", "the from document has unsaved edits; save it first")
  elseif not core.key_finds(call.key, record.state) then
    -- Only the server can compare by a collation, so the first attempt reads after all.
    local is_collated = coll.defaults.collation and type(call.given) == "table"
    return not is_collated and failure.new("invalid", "the from document does not have this key")
  elseif not (coll.fair or call.once or record.write or origin.is_foreign(call.client, record)) then
    call.assumed = record.state
  end
end

local function attempt(call)
  local grouped
  call.losses = call.attempt - 1
  call.proposal, grouped = lane.attempt(call, attempt_alone)
  local proposal = call.proposal
  if
    not (proposal.changed or proposal.failure or proposal.is_written) and confirm.is_needed(call)
  then
    confirm.proposals(call, { call })
    call.was_stale = proposal.failure ~= nil
  end
  -- A lane backs off for its members, a stale `from`, read or entity tag is no sign of a crowd, and
  -- others wait for a call that has its turn.
  call.hurries = grouped
    or call.assumed ~= nil
    or (call.was_stale and not proposal.changed)
    or (call.if_match ~= nil and call.attempt == 1)
    or call.marked ~= nil
  call.assumed = nil
  return retry.note(call, call, proposal.failure) and { call } or nil
end

---A slow function never wins against fast writers, unless they take turns.
local function needs_turns(call)
  return call.problem.kind == "exhausted"
    and call.attempt > turn.LOSSES
    and call.attempt < (context.option(call, "attempts") or math.huge)
    and not (call.coll.fair or call.coll.guards_document)
end

---@param call mongo_occ.Modifying
---@param given any The key.
---@param fn function
---@return table? doc
---@return mongo_occ.Info|string info Or the failure's message.
---@return mongo_occ.Failure?
function modify.run(call, given, fn)
  local opts = call.opts --[[@as mongo_occ.ModifyOptions]]
  call.given, call.fn = given, fn
  call.problem = task.prepare(call, call, opts) or opts.from and assume(call, opts.from) or nil
  if not call.problem then
    retry.run(call, attempt)
    turn.give_back(call, call, call)
  end
  if call.problem then
    if needs_turns(call) then
      call.problem.message = call.problem.message
        .. "; to take turns with faster writers, set fair = true in each program"
    end
    return report.failed(call.coll, given, call.problem)
  end
  local proposal = call.proposal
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
