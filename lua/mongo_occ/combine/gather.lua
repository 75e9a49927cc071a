-- Runs the functions of a group one after another, each on the state that the last one left.

local core = require("mongo_occ.core")
local host = require("mongo_occ.host")
local markers = require("mongo_occ.markers")
local member = require("mongo_occ.combine.member")

local gather = {}

local STALL = member.STALL
-- A living member answers in the loop's next round. Two waits, since a busy loop can fire the timer
-- before it runs the member.
local ROLL_WAIT, ROLL_WAITS = 0.025, 2
-- A gathering that took longer has let the loop run other work, which may have killed a member.
local UNBROKEN = 0.01

---Dismisses the members that were killed. Returns whether there were any.
local function call_roll(shift, members)
  local roll = { missing = 0, event = shift.event }
  for _, one in ipairs(members) do
    if member.is_waiting(one) then
      one.roll, roll.missing = roll, roll.missing + 1
      one.event:wake()
    end
  end
  for _ = 1, ROLL_WAITS do
    local limit = core.now() + ROLL_WAIT
    while roll.missing > 0 and core.now() < limit do
      host.wait_until(shift.event, limit)
    end
  end
  for _, one in ipairs(roll.missing > 0 and members or {}) do
    if one.roll == roll then
      member.dismiss(one)
    end
  end
  return roll.missing > 0
end

---Waits for a function that has yielded, for as long as that holds nobody up.
local function await_function(shift, one, alone)
  local call, lane, began = one.call, shift.lane, core.now()
  local allowance = call.allowance or STALL
  while one.phase == "running" do
    local now = core.now()
    local holds_up = not alone or lane.first <= lane.last
    if now >= call.deadline or (holds_up and now - began >= allowance) then
      call.allowance = allowance * 2
      return member.dismiss(one)
    end
    shift.renew(member.IO_LEASE)
    host.wait_until(shift.event, now + STALL / 4)
  end
end

---@return mongo_occ.Proposal?
local function ask(shift, members, one, state)
  one.phase, one.before, one.leader = "asked", state, shift.event
  if call_roll(shift, { one }) then
    -- Callers die in numbers, as when a proxy drops its clients: find the rest in one wait.
    call_roll(shift, members)
  end
  await_function(shift, one, #members == 1)
  return one.phase == "ready" and one.proposal or nil
end

---Deleted, or no longer found by its `where` key.
---@return boolean
local function is_gone(call, state)
  return not state or (markers.fields_of(call.given) ~= nil and not core.key_finds(call.key, state))
end

---Cuts the chain at the first change whose caller is no longer there to be told.
local function keep_living(chain, again)
  local now, kept = core.now(), {}
  for i, one in ipairs(chain) do
    if one.phase == "ready" and now < one.call.deadline then
      kept[#kept + 1] = one
    elseif one.proposal.changed then
      for later = #chain, i + 1, -1 do
        table.insert(again, 1, chain[later])
      end
      break
    end
  end
  return kept
end

---@param shift mongo_occ.Shift
---@param members mongo_occ.Member[]
---@param base mongo_occ.State|false
---@return mongo_occ.Member[] chain From the first that changed something, in order.
---@return mongo_occ.Member[] again Those that must run in a later group.
function gather.run(shift, members, base)
  local state, chain, again, began, closed = base, {}, {}, core.now(), false
  for _, one in ipairs(members) do
    shift.renew(member.IO_LEASE)
    closed = closed or (chain[1] and core.now() - began > STALL)
    local proposal = not closed and one.phase == "taken" and ask(shift, members, one, state)
    if closed then
      again[#again + 1] = one
    elseif proposal and proposal.deleted and state ~= base then
      -- The changes before it must be stored before they are deleted.
      one.single, again[#again + 1], closed = true, one, true
    elseif proposal and not chain[1] and not proposal.changed then
      member.answer(one)
    elseif proposal then
      chain[#chain + 1], state = one, proposal.state
      closed = proposal.changed == true and is_gone(one.call, state)
    end
  end
  if core.now() - began > UNBROKEN then
    call_roll(shift, chain)
  end
  return keep_living(chain, again), again
end

return gather
