-- A caller that waits in a lane. Its function runs here, in its own coroutine, when the group asks.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local step = require("mongo_occ.store.step")

---@alias mongo_occ.Phase
---| "queued" # It waits for a group.
---| "grouped" # It waits for its place in the group, or for the group's write.
---| "running" # Its function is to run on `before`, or has begun to.
---| "sent" # Its change is in a write that may land.
---| "done" # `proposal` is its result. With none, nothing of it was sent and it starts again.

---What lanes know of one `modify`, over all its attempts.
---@class mongo_occ.Caller
---@field call mongo_occ.Call
---@field task mongo_occ.Task
---@field allowance? number How long a group waits for its function.
---@field stays_out? boolean It joins no more lanes.

---One stay of a caller in a lane.
---@class mongo_occ.Member
---@field lane mongo_occ.Lane
---@field caller mongo_occ.Caller
---@field call mongo_occ.Call
---@field task mongo_occ.Task
---@field event mongo_occ.Event
---@field phase mongo_occ.Phase
---@field before? mongo_occ.State|false
---@field proposal? mongo_occ.Proposal
---@field is_present boolean False once it has returned, or has missed a roll call.
---@field is_called? boolean It has yet to answer a roll call.
---@field changes? boolean Whether the members after it build on a change of its making.
---@field writes_alone? boolean

local member = {}

-- How long one caller may keep the others waiting.
member.PATIENCE = 0.25
-- A living member answers in the loop's next round. Two waits, since a busy loop can fire the timer
-- before it runs the member.
local ROLL_WAIT, ROLL_WAITS = 0.025, 2

---@param self mongo_occ.Member
---@param proposal? mongo_occ.Proposal
function member.finish(self, proposal)
  if self.phase ~= "done" then
    self.phase, self.proposal = "done", proposal
    self.event:wake()
  end
end

---Wakes the members, and waits until each has run. nginx kills a request without notice, so a
---member that does not answer is dropped.
---@param lane mongo_occ.Lane
---@param members mongo_occ.Member[]
---@return boolean all_answered
function member.call_roll(lane, members)
  for _, one in ipairs(members) do
    one.is_called = one.is_present
    one.event:wake()
  end
  local waits, limit, all_answered = ROLL_WAITS, core.now() + ROLL_WAIT, true
  for _, one in ipairs(members) do
    while one.is_called and waits > 0 do
      host.wait_until(lane.event, limit)
      if core.now() >= limit then
        waits, limit = waits - 1, core.now() + ROLL_WAIT
      end
    end
    if one.is_called then
      one.is_present, all_answered = false, false
      member.finish(one)
    end
  end
  return all_answered
end

local function run_function(self)
  local proposal = step.try(self.task, self.before, self.call.attempt)
  if self.phase == "running" then
    self.phase, self.proposal = "grouped", proposal
    self.lane.event:wake()
  end
end

local function give_up(self)
  local problem
  if self.phase == "sent" then
    problem = failure.new("unknown", "the write may or may not have landed: no reply came in time")
  elseif self.call.client.closed then
    problem = failure.new("closed", "the client is closed")
  else
    local trouble = self.call.client.pool:trouble()
    local cause = trouble and "; the driver reports: " .. trouble or ""
    problem = failure.new("unavailable", "the time ran out behind other calls on this key" .. cause)
  end
  member.finish(self, { state = false, failure = problem })
end

---Waits until the member is done.
---@param self mongo_occ.Member
---@param check_lane fun(self: mongo_occ.Member): boolean Whether to stay queued.
---@return mongo_occ.Proposal?
function member.wait(self, check_lane)
  local call, lane = self.call, self.lane
  -- Members far from the head wake less often, so that a long lane costs no more than a short one.
  local interval = member.PATIENCE * (0.5 + (lane.last - lane.first) / 100)
  while true do
    if self.is_called then
      self.is_called = false
      lane.event:wake()
    end
    local phase, now = self.phase, core.now()
    -- It waits a little longer than the write can take, so that the group's result comes first.
    local limit = call.deadline + (phase == "sent" and 2 * core.GRACE or 0)
    if phase == "done" then
      self.is_present = false
      return self.proposal
    elseif now >= limit or (call.client.closed and phase ~= "sent") then
      give_up(self)
    elseif phase == "running" then
      run_function(self)
    elseif phase ~= "queued" or check_lane(self) then
      host.wait_until(self.event, math.min(limit, now + interval))
    end
  end
end

return member
