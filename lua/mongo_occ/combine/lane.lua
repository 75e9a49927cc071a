-- A lane is the queue of `modify` calls on one key in this Lua state. The first caller goes alone.
-- Those that arrive meanwhile are served in groups, by a coroutine that no caller's death can stop.
-- They pass a first caller that stalls. A group that stalls closes the lane, and a new one starts.

local core = require("mongo_occ.core")
local group = require("mongo_occ.combine.group")
local host = require("mongo_occ.host")
local member = require("mongo_occ.combine.member")
local step = require("mongo_occ.store.step")
local turn = require("mongo_occ.combine.turn")

---@class mongo_occ.Lane
---@field name string
---@field client mongo_occ.Client
---@field members mongo_occ.Member[] From `first` to `last`, with some that are done.
---@field first integer
---@field last integer
---@field phase "first"|"starting"|"serving"|"closed"
---@field head mongo_occ.Caller The one that goes alone, or the first of the latest group.
---@field access mongo_occ.Access Of its groups.
---@field losses integer Races that its groups have lost in a row.
---@field moved number When it last made progress.
---@field event mongo_occ.Event What the serving coroutine sleeps on.
---@field budget number How long the functions of the next group may take.
---@field awaited? integer The place of the newcomer that the next group waits for.

local lane = {}

-- How long a read or write may keep the rest of the lane waiting.
local LONGEST_TRIP = 2
-- After answering this many calls at once, a lane waits at most this long for them to come back.
local CROWD, LONGEST_RETURN = 8, 0.01

local function close(self)
  if self.phase ~= "closed" then
    self.client.lanes[self.name] = nil
  end
  for place = self.first, self.last do
    local one = self.members[place]
    if one.phase == "queued" then
      -- If the host will not start a coroutine, as nginx at its limit of timers, they do without.
      one.caller.stays_out = self.phase == "starting"
      member.finish(one)
    end
  end
  self.phase = "closed"
end

local function has_members(self)
  while self.first <= self.last and self.members[self.first].phase == "done" do
    self.members[self.first], self.first = nil, self.first + 1
  end
  return self.first <= self.last
end

---Callers that call again at once would just miss the next group, and so form two groups that
---alternate. So the lane waits briefly for as many new calls as it has just answered.
local function await_return(self, answered, seconds)
  local limit = core.now() + math.min(seconds, LONGEST_RETURN)
  self.awaited = self.last + answered
  while self.last < self.awaited and core.now() < limit do
    host.wait_until(self.event, limit)
  end
end

local function serve(self)
  self.event, self.losses, self.budget = self.client.host.event(), 0, member.PATIENCE
  self.access = self.head.task.coll.fair and turn.new() or step.Direct
  while self.phase ~= "closed" and has_members(self) do
    local began = core.now()
    self.phase, self.moved = "serving", began
    local answered = group.serve(self)
    if answered >= CROWD and self.last - self.first < group.LARGEST then
      await_return(self, answered, core.now() - began)
    end
  end
  close(self)
  self.access:give_back(self.head.call, self.head.task)
end

local function start(self)
  self.phase, self.moved = "starting", core.now()
  self.client.host.spawn(function()
    serve(self)
  end)
end

---Acts if the lane has been stuck for longer than the member can afford.
local function check(one)
  local self, patience = one.lane, member.PATIENCE
  local job = self.phase == "first" and self.head.call.last_job
  if self.phase == "serving" or (job and job:limit()) then
    patience = math.min(LONGEST_TRIP, math.max(patience, one.call.timeout / 3))
  end
  if core.now() - self.moved > patience then
    local act = self.phase == "first" and start or close
    act(self)
  end
  return one.phase == "queued"
end

local function go_first(name, caller, attempt_alone, has_waited)
  local client = caller.call.client
  local self = {
    name = name,
    client = client,
    members = {},
    first = 1,
    last = 0,
    phase = "first",
    head = caller,
    moved = core.now(),
  }
  client.lanes[name] = self
  local ok, proposal = host.protect(attempt_alone, has_waited)
  if self.phase == "first" and has_members(self) then
    start(self)
  elseif self.phase == "first" then
    close(self)
  end
  return ok and proposal or { raised = { proposal } }
end

---A call that has lost a race goes to the head, or its time would run out behind newer ones.
local function join(self, caller)
  local call = caller.call
  local one = {
    lane = self,
    caller = caller,
    call = call,
    task = caller.task,
    event = call.client.host.event(),
    phase = "queued",
    is_present = true,
  }
  if call.attempt > 1 then
    self.first = self.first - 1
    self.members[self.first] = one
  else
    self.last = self.last + 1
    self.members[self.last] = one
    if self.last == self.awaited then
      self.event:wake()
    end
  end
  return member.wait(one, check)
end

---One attempt, alone or in a group.
---@param caller mongo_occ.Caller
---@param attempt_alone fun(has_waited: boolean): mongo_occ.Proposal
---@return mongo_occ.Proposal
---@return boolean grouped If so, the lane does the backing off.
function lane.attempt(caller, attempt_alone)
  local call, coll, proposal, found = caller.call, caller.task.coll, nil, nil
  while not proposal do
    local has_waited = found ~= nil
    if caller.stays_out then
      return attempt_alone(has_waited), false
    end
    local name = coll.settings
      .. caller.task.key
      .. (coll.scope or "")
      .. (call.freshness or "")
      .. (coll.fair and "fair" or "")
      .. (caller.task.while_leased and "while_leased" or "")
    found = call.client.lanes[name]
    if found then
      proposal = join(found, caller)
    else
      proposal = go_first(name, caller, attempt_alone, has_waited)
    end
  end
  if proposal.raised then
    error(proposal.raised[1], 0)
  end
  return proposal, found ~= nil
end

return lane
