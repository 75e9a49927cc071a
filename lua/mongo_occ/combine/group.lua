-- Serves the callers at the head of a lane: one read, their functions, and one guarded write.

local constraints = require("mongo_occ.combine.constraints")
local core = require("mongo_occ.core")
local gather = require("mongo_occ.combine.gather")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local member = require("mongo_occ.combine.member")
local recall = require("mongo_occ.once.recall")

local group = {}

group.LARGEST = 256
-- Functions that take less than this in all are not why a group loses.
local LEAST_BUDGET = 0.002
-- A lane waits this share of what a lone call would, since a whole queue waits with it.
local BACKOFF_SHARE = 0.04

local REFUSALS = { server = true, duplicate_key = true, exists = true, invalid = true }

local function choose(lane)
  local members = {}
  for place = lane.first, lane.last do
    local one = lane.members[place]
    if one.phase == "queued" then
      -- Only a counter can advance by several steps in one write.
      local alone = one.writes_alone or one.task.coll.version_type ~= "counter"
      if not (alone and members[1]) then
        one.phase, members[#members + 1] = "grouped", one
      end
      if alone or #members == group.LARGEST then
        break
      end
    end
  end
  return members
end

---A call that lasts for as long as any of the members waits.
---@return any
local function call_of(members)
  local first, latest, earliest = members[1].call, 0, math.huge
  for _, one in ipairs(members) do
    latest, earliest = math.max(latest, one.call.deadline), math.min(earliest, one.call.deadline)
  end
  return {
    client = first.client,
    deadline = latest,
    earliest_deadline = earliest,
    freshness = first.freshness,
  }
end

local function fail(members, problem)
  for _, one in ipairs(members) do
    member.finish(one, { state = false, failure = problem })
  end
end

---Looks up the members' `once` keys. If that fails, those that have none go on.
local function recall_keys(call, members, base)
  local keyed, tasks = {}, {}
  for _, one in ipairs(members) do
    if one.task.once then
      keyed[#keyed + 1], tasks[#tasks + 1] = one, one.task
    end
  end
  if not tasks[1] then
    return base
  end
  local state, problem = recall.one(call, tasks, base)
  if state == nil then
    fail(keyed, problem)
    return base
  end
  return state
end

local function succeed(chain, final, stored)
  for _, one in ipairs(chain) do
    local proposal = one.proposal
    -- `stored` differs from `final` by the group's receipt.
    if one.phase ~= "done" and proposal.state == final then
      proposal.state = stored
      if proposal.failure and proposal.failure.current then
        held.hold(one.task.coll, proposal.failure.current, stored)
      end
    end
    proposal.is_written = true
    member.finish(one, proposal)
  end
end

---Ends a group whose write missed. A slow group always loses to a quick rival, so the functions of
---the next group get half the time.
local function lose(lane, writers, problem, spent)
  lane.losses, lane.budget = lane.losses + 1, math.max(LEAST_BUDGET, spent / 2)
  -- Each rejoins at the head of the lane, so the last goes first.
  for i = #writers, 1, -1 do
    member.finish(writers[i], { state = false, failure = problem })
  end
  member.call_roll(lane, writers)
  local call = writers[1].call
  if not (call.opts.backoff or call.defaults.backoff) then
    host.sleep(call.client.host, BACKOFF_SHARE * core.default_backoff(lane.losses))
  end
end

local function commit(lane, chain, base, spent)
  local writers = {}
  for _, one in ipairs(chain) do
    if one.changes then
      one.phase, writers[#writers + 1] = "sent", one
    end
  end
  local first, final = writers[1].task, writers[#writers].proposal.state
  local stored, problem = lane.access:commit(call_of(writers), first, base, { state = final })
  lane.moved = core.now()
  if not problem then
    succeed(chain, final, stored)
    lane.client.counts.combined = lane.client.counts.combined + #writers - 1
    lane.losses, lane.budget = 0, math.min(member.PATIENCE, lane.budget * 2)
  elseif #writers > 1 and (REFUSALS[problem.kind] or problem.refusal) then
    for _, one in ipairs(writers) do
      one.writes_alone = true
    end
  elseif problem.kind == "missed" then
    lose(lane, writers, problem, spent)
  else
    fail(writers, problem)
  end
end

---Each group reads after its members have called, so none sees less than it would alone. Those that
---it leaves without a result keep their places.
---@param lane mongo_occ.Lane Its first member is queued.
---@return integer answered How many calls shared a write that did not lose.
function group.serve(lane)
  local members = choose(lane)
  local call, first = call_of(members), members[1].task
  lane.head = members[1].caller
  local required = members[2] and constraints.of(call, first.coll)
  local base, problem = lane.access:read(call, first)
  if base == nil then
    fail(members, problem)
    return 0
  end
  base = recall_keys(call, members, base)
  local began = core.now()
  local chain = gather.run(lane, members, base, required)
  lane.moved = core.now()
  if chain[1] then
    commit(lane, chain, base, lane.moved - began)
  else
    lane.access:give_back(call, first)
  end
  for _, one in ipairs(members) do
    one.phase = one.phase == "done" and "done" or "queued"
  end
  return lane.losses == 0 and #chain or 0
end

return group
