-- A caller that waits in a lane. Its function runs here, in its own coroutine, when the group asks.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local step = require("mongo_occ.store.step")

---@alias mongo_occ.Phase
---| "queued" # In the lane's queue.
---| "taken" # In a group, whose turn has not come to it.
---| "asked" # To run its function on `before`.
---| "running"
---| "ready" # Its proposal waits for the group's write.
---| "sent" # Its changes are in a write that may land.
---| "answered" # `proposal` is its result.
---| "dismissed" # Dropped: if it lives, it tries again.
---| "gone" # It has returned.

---@class mongo_occ.Member
---@field lane mongo_occ.Lane
---@field call mongo_occ.Modifying
---@field event mongo_occ.Event
---@field phase mongo_occ.Phase
---@field look number How often it checks on the leader.
---@field before? mongo_occ.State|false
---@field proposal? mongo_occ.Proposal
---@field leader? mongo_occ.Event Woken when its function ends.
---@field roll? { missing: integer, event: mongo_occ.Event } A roll call that it has yet to answer.
---@field single? boolean It must have a write to itself.

local member = {}

-- How long a function may keep others waiting at first; it doubles each time the call is dropped.
member.STALL = 0.25
-- How long one read or write may keep the rest of the queue waiting.
member.IO_LEASE = 2

---@param lane mongo_occ.Lane
---@param call mongo_occ.Modifying
---@return mongo_occ.Member
function member.join(lane, call)
  -- Those far back look less often, so that a long queue costs no more than a short one.
  local look = member.STALL * (0.5 + (lane.last - lane.first + 1) / 100)
  local self =
    { lane = lane, call = call, event = lane.client.host.event(), phase = "queued", look = look }
  lane.last = lane.last + 1
  lane.queue[lane.last] = self
  return self
end

---Whether it can still be given a turn or a result.
---@param self mongo_occ.Member
---@return boolean
function member.is_waiting(self)
  return self.phase ~= "gone" and self.phase ~= "dismissed" and self.phase ~= "answered"
end

---@param self mongo_occ.Member
function member.dismiss(self)
  if member.is_waiting(self) then
    self.phase = "dismissed"
    self.event:wake()
  end
end

---Ends its attempt with its own proposal, or with a failure.
---@param self mongo_occ.Member
---@param problem? mongo_occ.Failure
function member.answer(self, problem)
  if member.is_waiting(self) then
    self.phase = "answered"
    self.proposal = problem and { state = false, failure = problem } or self.proposal
    self.event:wake()
  end
end

local function answer_roll(self)
  local roll = self.roll
  self.roll, roll.missing = nil, roll.missing - 1
  if roll.missing == 0 then
    roll.event:wake()
  end
end

local function run_function(self)
  self.phase = "running"
  self.proposal = step.try(self.call, self.before, self.call.attempt)
  if self.phase == "running" then
    self.phase = "ready"
    self.leader:wake()
  end
end

local function leave(self)
  local problem
  if self.phase == "sent" then
    problem = failure.new("unknown", "the write may or may not have landed: no reply came in time")
  elseif self.lane.client.closed then
    problem = failure.new("closed", "the client is closed")
  else
    problem = failure.new("unavailable", "the time ran out behind other calls on this key")
  end
  self.phase = "gone"
  return { state = false, failure = problem }
end

---Waits for the member's result. Nil means that it was dropped, and nothing of it was sent.
---@param self mongo_occ.Member
---@param supervise fun(lane: mongo_occ.Lane, call: mongo_occ.Modifying)
---@return mongo_occ.Proposal?
function member.wait(self, supervise)
  local deadline = self.call.deadline
  while true do
    if self.roll then
      answer_roll(self)
    end
    local phase, now = self.phase, core.now()
    -- A little past the write's own limit, so that the group's word comes first.
    local limit = phase == "sent" and deadline + 2 * core.GRACE or deadline
    if phase == "answered" then
      return self.proposal
    elseif phase == "dismissed" then
      return nil
    elseif now >= limit or (self.lane.client.closed and phase ~= "sent") then
      return leave(self)
    elseif phase == "asked" then
      run_function(self)
    else
      if phase == "queued" then
        supervise(self.lane, self.call)
      end
      if self.phase == phase then
        host.wait_until(self.event, math.min(limit, now + self.look))
      end
    end
  end
end

return member
