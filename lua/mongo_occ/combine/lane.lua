-- A lane is the queue of `modify` calls on one key in this Lua state. The first caller goes alone;
-- those that arrive meanwhile are served in groups, by a task that no caller's death can stop.

local core = require("mongo_occ.core")
local group = require("mongo_occ.combine.group")
local host = require("mongo_occ.host")
local member = require("mongo_occ.combine.member")
local transport = require("mongo_occ.io.transport")

---@class mongo_occ.Lane
---@field name string
---@field client mongo_occ.Client
---@field queue mongo_occ.Member[] From `first` to `last`.
---@field first integer
---@field last integer
---@field leader table Whoever is working for the queue. A new one ends the old one's right to it.
---@field since number When the leader last showed that it is alive.
---@field lease number For how long that counts.
---@field caller? thread The leader, while it is a lone caller that reads or writes.
---@field started boolean False while a leader has been asked for and has not begun.

local lane = {}

local STALL, IO_LEASE = member.STALL, member.IO_LEASE
-- After the host has failed to start a leader, calls do without lanes for this long.
local LEADERLESS = 2

---@param coll mongo_occ.Collection
---@return boolean
function lane.is_open_to(coll)
  local adapter = coll.client.host
  return coll.combines and adapter.spawn ~= nil and host.suspends(adapter)
end

local function renew(self, leader, lease)
  if self.leader == leader then
    self.since, self.lease = core.now(), lease
  end
end

local function close(self)
  if self.client.lanes[self.name] == self then
    self.client.lanes[self.name] = nil
  end
  self.leader = {}
end

local function serve(self, leader)
  local shift = { lane = self, event = self.client.host.event(), misses = 0 }
  function shift.renew(lease)
    renew(self, leader, lease)
  end
  self.started = true
  while self.leader == leader and self.first <= self.last do
    group.serve(shift)
  end
  if self.leader == leader then
    close(self)
  end
end

local function appoint(self)
  local leader = {}
  self.leader, self.started, self.caller = leader, false, nil
  renew(self, leader, STALL)
  self.client.host.spawn(function()
    serve(self, leader)
  end)
end

---Sends every member off to try again, for when the host will not start a leader.
local function disband(self)
  close(self)
  for i = self.first, self.last do
    member.dismiss(self.queue[i])
  end
end

---Called by waiting members: replaces a leader that has stalled or was killed.
local function supervise(self, call)
  if self.caller and not transport.holds(self.caller) then
    -- Its reply has come. If it lives, it will soon renew its lease or end.
    self.caller = nil
    renew(self, self.leader, STALL)
  end
  if core.now() - self.since > math.min(self.lease, math.max(STALL, call.timeout / 3)) then
    if self.started then
      appoint(self)
    else
      self.client.leaderless_until = core.now() + LEADERLESS
      disband(self)
    end
  end
end

local function go_alone(name, call, attempt_alone)
  local client, leader = call.coll.client, {}
  local self = {
    name = name,
    client = client,
    queue = {},
    first = 1,
    last = 0,
    leader = leader,
    started = true,
  }
  client.lanes[name] = self
  local function enter(in_function)
    if self.leader == leader then
      self.caller = not in_function and coroutine.running() or nil
      renew(self, leader, in_function and STALL or IO_LEASE)
    end
  end
  enter(false)
  local ok, proposal = host.protect(attempt_alone, call, enter)
  if self.leader == leader and self.first <= self.last then
    appoint(self)
  elseif self.leader == leader then
    close(self)
  end
  if not ok then
    error(proposal, 0)
  end
  return proposal
end

---Forgets lanes whose only caller was killed, so that they do not pile up.
local function sweep(client)
  local now = core.now()
  if now > client.lanes_swept + 10 then
    client.lanes_swept = now
    for _, found in pairs(client.lanes) do
      if now - found.since > 10 then
        disband(found)
      end
    end
  end
end

---One attempt, alone or in a group.
---@param call mongo_occ.Modifying
---@param attempt_alone fun(call: mongo_occ.Modifying, enter: function): mongo_occ.Proposal
---@return mongo_occ.Proposal
---@return boolean grouped If so, the lane does the backing off.
function lane.attempt(call, attempt_alone)
  local client, name = call.coll.client, call.coll.settings .. call.key .. (call.freshness or "")
  sweep(client)
  while true do
    local found = client.lanes[name]
    if core.now() < (client.leaderless_until or 0) then
      return attempt_alone(call, function() end), false
    elseif not found then
      return go_alone(name, call, attempt_alone), false
    end
    call.assumed = nil
    local proposal = member.wait(member.join(found, call), supervise)
    if proposal and proposal.raised then
      error(proposal.raised[1], 0)
    elseif proposal then
      return proposal, true
    end
  end
end

return lane
