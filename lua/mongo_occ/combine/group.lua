-- Takes a group from a lane, commits its changes with one guarded write, and tells each member.

local core = require("mongo_occ.core")
local gather = require("mongo_occ.combine.gather")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local member = require("mongo_occ.combine.member")
local read = require("mongo_occ.store.read")
local step = require("mongo_occ.store.step")

---One leader's time on a lane.
---@class mongo_occ.Shift
---@field lane mongo_occ.Lane
---@field event mongo_occ.Event
---@field renew fun(lease: number) Shows the lane that the leader is alive.
---@field misses integer Conflicts in a row.

local group = {}

local LARGEST = 256
-- Short, since a whole queue waits, and its rivals are few: one lane in each other process.
local BACKOFF_BASE, BACKOFF_CAP = 0.004, 0.1

local REFUSALS = { server = true, duplicate_key = true, exists = true, invalid = true }

local function take(lane)
  local members = {}
  while lane.first <= lane.last and #members < LARGEST do
    local one = lane.queue[lane.first]
    -- Only a counter can advance by several steps in one write.
    local single = one.single or one.call.coll.version_type ~= "counter"
    if single and members[1] then
      break
    end
    lane.queue[lane.first], lane.first = nil, lane.first + 1
    if one.phase == "queued" then
      one.phase, members[#members + 1] = "taken", one
      if single then
        break
      end
    end
  end
  return members
end

---Puts members back at the head of the queue, to run again.
local function requeue(lane, members)
  for i = #members, 1, -1 do
    local one = members[i]
    if member.is_waiting(one) then
      one.phase, one.proposal, lane.first = "queued", nil, lane.first - 1
      lane.queue[lane.first] = one
    end
    if lane.client.lanes[lane.name] ~= lane then
      member.dismiss(one)
    end
  end
end

local function answer(members, problem)
  for _, one in ipairs(members) do
    member.answer(one, problem)
  end
end

---A call that lasts for as long as any of the members waits.
---@return any
local function call_of(members)
  local first, deadline = members[1].call, 0
  for _, one in ipairs(members) do
    deadline = math.max(deadline, one.call.deadline)
  end
  return { client = first.client, deadline = deadline, freshness = first.freshness }
end

local function succeed(shift, chain, writers, stored)
  local final = writers[#writers].proposal.state
  for _, one in ipairs(chain) do
    -- What is stored also has the group's receipt.
    if one.proposal.state == final then
      one.proposal.state = stored
      local current = one.proposal.failure and one.proposal.failure.current
      if current then
        held.hold(one.call.coll, current, stored)
      end
    end
  end
  answer(chain)
  local counts = shift.lane.client.counts
  counts.combined, shift.misses = counts.combined + #writers - 1, 0
end

local function fail(shift, chain, writers, problem)
  if REFUSALS[problem.kind] and #writers > 1 then
    for _, one in ipairs(writers) do
      one.single = true
    end
  else
    answer(writers, problem)
  end
  requeue(shift.lane, chain)
  if
    problem.kind == "missed"
    and not (writers[1].call.opts.backoff or writers[1].call.defaults.backoff)
  then
    shift.misses = shift.misses + 1
    local delay = core.backoff(shift.misses, BACKOFF_BASE, BACKOFF_CAP)
    shift.renew(delay + member.STALL)
    host.sleep(shift.lane.client.host, delay)
  end
end

local function commit(shift, chain, base)
  local writers = {}
  for _, one in ipairs(chain) do
    if one.proposal.changed then
      one.phase, writers[#writers + 1] = "sent", one
    end
  end
  local final = writers[#writers].proposal.state
  local stored, problem = step.commit(call_of(writers), writers[1].call, base, { state = final })
  if problem then
    fail(shift, chain, writers, problem)
  else
    succeed(shift, chain, writers, stored)
  end
end

---Each group reads after its members have called, so none sees less than it would alone.
---@param shift mongo_occ.Shift
function group.serve(shift)
  local members = take(shift.lane)
  if not members[1] then
    return
  end
  shift.renew(member.IO_LEASE)
  local base, problem = read.one(call_of(members), members[1].call)
  if base == nil then
    return answer(members, problem)
  end
  local chain, again = gather.run(shift, members, base)
  requeue(shift.lane, again)
  shift.renew(member.IO_LEASE)
  if chain[1] then
    commit(shift, chain, base)
  end
end

return group
