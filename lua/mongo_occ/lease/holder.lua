-- A holder stands for all the leases that one client has in one database with one `ttl`.
--
-- Holders of one process that share a pool form a group: whichever finds a renewal or a look for
-- requests due does it for them all. They talk through the process's board, whose entries are:
--   <group> present <holder>          it is running, and wants to be renewed
--   <group> held <holder>             until when nobody else can have its leases
--   <group> gone <holder>             its record has been removed
--   <group> wanted <holder> <lease>   somebody waits for that lease
--   <group> crowded                   it has so many holders that most of them doze
--   <group> renewing, looking, ...    somebody has seen to that for now

local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local exit = require("mongo_occ.lease.exit")
local records = require("mongo_occ.lease.records")

---@class mongo_occ.Holder
---@field keeper mongo_occ.Keeper
---@field client mongo_occ.Client
---@field db string
---@field ttl number
---@field id string Its record's `_id`; empty until that has been stored.
---@field group string What the ids of the group's holders start with.
---@field board string What the names of the group's entries start with.
---@field pace number How often it must `beat`.
---@field looks? number Its entry on the board, if it made the group's last look for requests.
---@field dozes? boolean It sleeps until its next renewal or save, unless its bell is rung.
---@field failing_since? number When its own renewals began to fail.
---@field leases table<string, mongo_occ.Lease> By id.
---@field count integer Of its leases.
local Holder = {}
Holder.__index = Holder

local holder = {}

local now, get, put = core.now, core.board_get, core.board_put

-- In seconds: how often a group looks for requests, and how often its other holders wake.
local LOOK, NAP, SWEEP = 0.25, 1, 300
-- From this many holders on, most sleep between renewals: one is always about to wake, and can
-- take over the looking if the holder that does it is killed.
local CROWD = 30

---@param keeper mongo_occ.Keeper
---@param db string
---@param ttl number
---@return mongo_occ.Holder
function holder.new(keeper, db, ttl)
  local client = keeper.client
  local shares = client.host.shares_pools
  local group = shares and core.process() or core.random_id()
  local pace = shares and NAP or LOOK
  while pace > ttl / 6 do
    pace = pace / 2
  end
  return setmetatable({
    keeper = keeper,
    client = client,
    db = db,
    ttl = ttl,
    id = "",
    group = group,
    board = ("%s %s %s %.17g "):format(group, client.hosts, db, ttl),
    pace = pace,
    leases = {},
    count = 0,
  }, Holder)
end

---A killed service must leave the board, or the others would take it for asleep and renew it.
function Holder:__gc()
  put(self.board .. "present " .. self.id, 0)
end

local function present(self)
  return core.field_names(core.board_list(self.board .. "present "))
end

local function ring(self, id)
  local bell = self.client.host.bell
  local address = bell and id ~= self.id and id:match("@(%d+)$")
  if bell and address then
    bell.ring(address)
  end
end

---@param lease mongo_occ.Lease
function Holder:add(lease)
  self.leases[lease.fence.id], self.count = lease, self.count + 1
  exit.watch(self.keeper)
  self.keeper:start()
  if self.dozes then
    self.keeper:wake()
  end
end

---After its last lease, another holder must look for requests.
---@param lease mongo_occ.Lease
function Holder:remove(lease)
  self.leases[lease.fence.id], self.count = nil, self.count - 1
  if self.count == 0 then
    self:__gc()
    if self.looks and self.client.host.bell then
      put(self.board .. "looking", 0)
      ring(self, present(self)[1] or "")
    end
    self.keeper:wake()
    if not self.keeper:has_leases() then
      exit.forget(self.keeper)
    end
  end
end

---The moment until which nobody else can have its leases, or 0 if that has passed.
---@return number
function Holder:held_until()
  return get(self.board .. "held " .. self.id)
end

---Whether a waiter has found it expired, and may have taken any of its leases.
---@return boolean
function Holder:is_gone()
  return get(self.board .. "gone " .. self.id) > 0
end

---Whether its time is up and a renewal has failed. One that was only late may still succeed.
---@return boolean
function Holder:has_expired()
  return self.failing_since ~= nil and self:held_until() == 0
end

---@return string[] ids The leases that somebody waits for.
function Holder:wanted()
  return core.field_names(core.board_list(self.board .. "wanted " .. self.id .. " "))
end

---A short call, so that a silent connection neither uses up the `ttl` nor hides that it is over.
---@param deadline? number It ends by then too.
---@return mongo_occ.Call
function Holder:begin(deadline)
  local timeout = math.min(math.max(self.ttl / 6, 0.5), self.client.defaults.timeout)
  local left = self:held_until() - now()
  timeout = left > 0 and math.min(timeout, left) or timeout
  local call = context.begin(self.client, { timeout = timeout }, nil, {})
  call.deadline = math.min(call.deadline, deadline or math.huge)
  return call
end

---@param call mongo_occ.Call
---@param ids string[]
---@return mongo_occ.Failure?
function Holder:renew(call, ids)
  local sent = now()
  local renewed, problem = records.renew(call, self.db, ids, self.ttl)
  self.failing_since = not renewed and (self.failing_since or sent) or nil
  if renewed then
    exit.note_answer(self.client)
  end
  for _, id in ipairs(renewed and ids or {}) do
    if renewed and renewed[id] ~= nil then
      put(self.board .. "held " .. id, sent + self.ttl)
    else
      put(self.board .. "held " .. id, 0)
      put(self.board .. "gone " .. id, now() + self.ttl + SWEEP)
    end
  end
  return problem
end

---Sees that the record exists and has time left, before a lease names it.
---@param call mongo_occ.Call
---@return mongo_occ.Failure?
function Holder:prepare(call)
  -- Only acquiring leaves records behind, so it also removes the old ones.
  if put(self.board .. "swept", now() + SWEEP, true) then
    records.sweep(call, self.db)
  end
  local sent = now()
  if self.id ~= "" then
    return self:held_until() < sent + self.ttl / 2 and self:renew(call, { self.id }) or nil
  end
  -- Each try has its own `_id`, so one that arrives late cannot bring back a record that is in use.
  local bell = self.client.host.bell
  local id = self.group .. "." .. core.random_id() .. (bell and "@" .. bell.address() or "")
  local opened, problem = records.open(call, self.db, id, self.ttl)
  if opened and self.id == "" then
    self.id = id
    exit.note_answer(self.client)
    put(self.board .. "held " .. id, sent + self.ttl)
  end
  return problem
end

local function renew_if_due(self, deadline)
  local board, left = self.board, self:held_until() - now()
  if left > self.ttl * 2 / 3 then
    self.failing_since = nil
    return
  end
  local call = self:begin(deadline)
  if put(board .. "renewing", call.deadline, true) then
    put(board .. "present " .. self.id, now() + 1.5 * self.pace)
    self:renew(call, present(self))
    put(board .. "renewing", now() + self.pace / 2)
  elseif left < self.ttl / 3 then
    self:renew(call, { self.id })
  end
end

---Renews and looks for requests, where that is due and nobody else does it.
---@param deadline? number
---@return number pace
---@return integer steps After how many of those to beat again.
function Holder:beat(deadline)
  local board, began = self.board, now()
  put(board .. "present " .. self.id, began + 1.5 * self.pace)
  renew_if_due(self, deadline)
  if self.looks and self.looks == get(board .. "looking") then
    return math.min(LOOK, self.pace), 1 -- It has just looked, and will do the next look too.
  end
  local claim = began + LOOK / 2
  self.looks = not self:has_expired() and put(board .. "looking", claim, true) and claim or nil
  self.dozes = not self.looks
    and get(board .. "crowded") > 0
    and self:held_until() > began + self.ttl * 0.6
  if self.dozes then
    put(board .. "present " .. self.id, began + self.ttl / 3 + self.pace)
    return self.pace, math.floor(self.ttl / 3 / self.pace)
  elseif not self.looks then
    return self.pace, 1
  end
  if self.client.host.bell and put(board .. "counted", began + NAP, true) then
    put(board .. "crowded", present(self)[CROWD] and began + 2 * NAP or 0)
  end
  for _, request in ipairs(records.requests(self:begin(deadline), self.db, self.group)) do
    put(board .. "wanted " .. request, now() + self.pace + LOOK)
    ring(self, request:match("^%S*"))
  end
  return math.min(LOOK, self.pace), 1
end

return holder
