-- Runs the functions of a group one after another, each on the state that the last one left.

local constraints = require("mongo_occ.combine.constraints")
local core = require("mongo_occ.core")
local host = require("mongo_occ.host")
local member = require("mongo_occ.combine.member")

local gather = {}

-- If the functions took longer than this, one of them yielded, and a caller may have been killed.
local UNBROKEN = 0.01

---Waits for a function that has yielded, for as long as that holds nobody up.
local function await_function(lane, one)
  local call, began = one.call, core.now()
  local allowance = one.caller.allowance or member.PATIENCE
  while one.phase == "running" do
    local now = core.now()
    if now >= call.deadline or (lane.last > lane.first and now - began >= allowance) then
      one.caller.allowance = allowance * 2
      return member.finish(one)
    end
    lane.moved = now
    host.wait_until(lane.event, now + member.PATIENCE / 4)
  end
end

---@return mongo_occ.Proposal?
local function ask(lane, members, one, state)
  one.phase, one.before, lane.moved = "running", state, core.now()
  if not member.call_roll(lane, { one }) then
    -- Callers die in numbers, as when a proxy drops its clients: find the rest in one wait.
    member.call_roll(lane, members)
  end
  await_function(lane, one)
  return one.phase == "grouped" and one.proposal or nil
end

---Deleted, or no longer found by its `where` key.
local function is_gone(task, state)
  return not state or (task.where ~= nil and not core.key_finds(task.key, state))
end

---Cuts the chain at the first change whose caller is no longer there to be told.
local function keep_living(chain)
  local now, kept = core.now(), {}
  for _, one in ipairs(chain) do
    if one.phase == "grouped" and now < one.call.deadline then
      kept[#kept + 1] = one
    elseif one.changes then
      break
    end
  end
  return kept
end

---Stops early once the lane's `budget` of time is spent, or at a step that the server must check.
---@param lane mongo_occ.Lane
---@param members mongo_occ.Member[]
---@param base mongo_occ.State|false
---@param required? mongo_occ.Constraints A lone member needs none.
---@return mongo_occ.Member[] chain Those whose results depend on the write, in order.
function gather.run(lane, members, base, required)
  local state, chain, began = base, {}, core.now()
  for _, one in ipairs(members) do
    local proposal = one.phase == "grouped" and ask(lane, members, one, state)
    if proposal and proposal.deleted and state ~= base then
      -- The changes before it must be stored before they are deleted.
      one.writes_alone = true
      break
    elseif proposal and not chain[1] and not proposal.changed then
      member.finish(one, proposal)
    elseif proposal then
      local is_last = proposal.changed
        and required
        and constraints.may_refuse(required, one.task.coll, state, proposal.state)
      chain[#chain + 1], one.changes, state = one, proposal.changed, proposal.state
      if is_last then
        break
      end
    end
    if chain[1] and (is_gone(chain[1].task, state) or core.now() - began > lane.budget) then
      break
    end
  end
  if core.now() - began > UNBROKEN then
    member.call_roll(lane, chain)
  end
  return keep_living(chain)
end

return gather
