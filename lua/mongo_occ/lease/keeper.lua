-- Does whatever is due for one client's leases: in a task of its own where the host has a loop, and
-- otherwise in `maintain`. That task only renews, so no slow save or callback lets a lease expire.

local callbacks = require("mongo_occ.lease.callbacks")
local changes = require("mongo_occ.lease.changes")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local holder = require("mongo_occ.lease.holder")
local host = require("mongo_occ.host")
local orphan = require("mongo_occ.lease.orphan")
local records = require("mongo_occ.lease.records")
local saves = require("mongo_occ.lease.saves")
local shutdown = require("mongo_occ.lease.shutdown")
local state = require("mongo_occ.lease.state")
local unsaved = require("mongo_occ.lease.unsaved")

---@alias mongo_occ.KeeperTask { expires: number, event: mongo_occ.Event?, is_woken: boolean? }

---@class mongo_occ.Keeper
---@field client mongo_occ.Client
---@field fork_count integer
---@field holders table<mongo_occ.Holder, true>
---@field refuses_until number An `acquire` that began before this has met a `release_all`.
---@field running? mongo_occ.KeeperTask Hosts may drop it.
local Keeper = {}
Keeper.__index = Keeper

local keeper = {}

local now = core.now

-- A timer may fire this much too early.
local EARLY = 0.015
-- In seconds: the wait after a failure, and the time that a task gets to start or to take a reply.
local RETRY, LAPSE = 0.5, 1
-- How many leases are looked at before the event loop may run.
local STRIDE = 500

local DROPPED = "no server has answered, so the last save is given up; the table keeps its edits,"
  .. " and lease:save() stores them unless another has taken the document"

---The child of a fork starts afresh: the leases are its parent's.
---@param client mongo_occ.Client
---@return mongo_occ.Keeper
function keeper.of(client)
  local found = client.keeper
  if not found or found.fork_count ~= core.fork_count() then
    found = { client = client, fork_count = core.fork_count(), holders = {}, refuses_until = 0 }
    setmetatable(found, Keeper)
    client.keeper = found
  end
  return found
end

---The holder for new leases. One that is gone stays only for its leases' last saves.
---@param db string
---@param ttl number
---@return mongo_occ.Holder
function Keeper:holder(db, ttl)
  for found in pairs(self.holders) do
    if found:is_gone() then
      self.holders[found] = found.count > 0 or nil
    elseif found.db == db and found.ttl == ttl then
      return found
    end
  end
  local made = holder.new(self, db, ttl)
  self.holders[made] = true
  return made
end

---Whether a lease is this client's, and has its last save to make.
---@param id string
---@return boolean
function Keeper:is_releasing(id)
  for found in pairs(self.holders) do
    if found.leases[id] and state.is_leaving(found.leases[id]) then
      return true
    end
  end
  return false
end

local work = { clear = orphan.clear_all }

function work.save(leases, deadline)
  local edited = {}
  for i, one in ipairs(leases) do
    edited[#edited + 1] = not saves.is_needless(one) and one or nil
    if leases[i + 1] then
      host.breathe(one.coll.client.host)
    end
  end
  if edited[1] then
    saves.run(edited, { in_background = true, deadline = deadline })
    orphan.clear_all(edited, deadline) -- Those that have just become unsaveable.
  end
end

function work.tell(leases)
  for _, one in ipairs(leases) do
    unsaved.report(one)
    state.advance(one, one.state == "unsaveable" and "orphaned" or "last_save")
  end
end

function work.leave(leases, deadline)
  work.tell(leases)
  saves.run(leases, { in_background = true, releases = true, deadline = deadline })
  for _, one in ipairs(leases) do
    if one.state == "last_save" and now() > one.give_up then
      unsaved.end_lease(one, one.last_failure or failure.new("unavailable", "its time ran out"))
    end
  end
  orphan.clear_all(leases, deadline)
end

function work.finish(leases)
  for _, one in ipairs(leases) do
    saves.end_if_over(one)
  end
end

function work.take_in(leases, deadline)
  for one, problem in pairs(changes.take_in(leases, deadline)) do
    saves.end_if_lost(one, problem)
  end
end

function work.drop(leases)
  for _, one in ipairs(leases) do
    local is_unsaved = state.saves(one) or one.unsaved
    state.advance(one, "ended", state.saves(one) and "lost" or nil)
    if is_unsaved then
      callbacks.report(one, failure.new("unavailable", DROPPED))
    end
  end
end

---What is to be done for a lease now, if anything.
---@param one mongo_occ.Lease
local function need_of(one, moment, is_cut_off)
  local first = one.first_write
  if is_cut_off then
    return (one.state == "leaving" or one.state == "unsaveable") and "tell" or nil
  elseif first and first.job then
    -- Its `acquire` is waiting for that write, or has only just been given the reply.
    one.busy_until, first.job = moment + LAPSE, orphan.is_in_flight(one) and first.job or nil
  elseif not state.saves(one) then
    return "clear"
  elseif one.fence.lost then
    return "finish"
  elseif state.is_leaving(one) then
    return "leave"
  elseif moment >= math.max(one.due, one.skip_autosave_until) then
    local period = one.opts.save_every
    one.due = period and one.due + period * (1 + math.floor((moment - one.due) / period))
      or math.huge
    return "save"
  elseif one.record.write and moment > one.saving_until then
    -- A save has ended in doubt, or its caller was killed.
    local job = (one.record.write.whole or one.record.write).job
    return not (job and job:limit()) and "save" or nil
  elseif moment > one.saving_until and not one.waiter:limit() then
    return "take_in"
  end
end

---Ends all the leases of a holder, with no save. Those that come later get a new one.
local function abandon(self, ending)
  local leases = {}
  for _, one in pairs(ending.leases) do
    leases[#leases + 1] = one
  end
  self.holders[ending] = nil
  return { drop = leases[1] and leases }
end

local function may_need_work(one, moment)
  return one.state ~= "held"
    or one.fence.lost
    or one.record.write
    or one.due <= moment
    or not one.waiter:limit()
end

---Returns the leases that may need something, by id, and when the first of the others is due. It
---changes nothing, so it can let the event loop run, as it must among thousands.
local function sift(self, current)
  local all, needs_work, due, moment = {}, {}, math.huge, now() + EARLY
  for _, one in pairs(current.leases) do
    all[#all + 1] = one
  end
  for i, one in ipairs(all) do
    if one.state == "held" and moment < math.min(one.saving_until, one.skip_autosave_until) then
      due = math.min(due, moment + RETRY) -- A release of many leases is seeing to it.
    elseif may_need_work(one, moment) then
      needs_work[one.fence.id] = one
    else
      due = math.min(due, one.due)
    end
    if i % STRIDE == 0 then
      host.breathe(self.client.host)
      due = math.min(due, moment + current.pace) -- A wake may have been missed meanwhile.
    end
  end
  for id in pairs(needs_work) do
    needs_work[id] = current.leases[id]
  end
  return needs_work, due
end

---Returns the leases of a holder by what they need, and when the next background save is due.
local function sort_out(self, current)
  local wanted = current:wanted()
  local needs_work, due = sift(self, current)
  local is_cut_off = current:has_expired()
  if
    self.client.closed
    or is_cut_off and now() > current.failing_since + current.ttl + records.OUTAGE
  then
    return abandon(self, current)
  end
  local why = (is_cut_off or current:is_gone()) and "lost"
  -- Past its time, only the next renewal can tell whether there is anything left to hand over.
  for _, id in ipairs(not why and current:held_until() > 0 and wanted or {}) do
    if current.leases[id] then
      state.advance(current.leases[id], "leaving", "handed_over")
      needs_work[id] = current.leases[id]
    end
  end
  local needs, moment, hopeless = {}, now() + EARLY, 0
  for _, one in pairs(why and current.leases or needs_work) do
    if why and state.saves(one) then
      state.advance(one, "leaving", why)
      -- The tries at its last save begin when the server is back.
      one.give_up = is_cut_off and moment + current.ttl or one.give_up
    end
    local need = moment >= one.busy_until and need_of(one, moment, is_cut_off)
    if need then
      needs[need] = needs[need] or {}
      table.insert(needs[need], one)
    end
    if may_need_work(one, moment) then
      due = math.min(due, moment + RETRY)
    end
    due = one.due > moment and one.due < due and one.due or due
    local has_table = state.saves(one) or one.unsaved
    hopeless = hopeless + (not has_table and moment >= one.give_up + LAPSE and 1 or 0)
  end
  -- Orphans that cannot be cleared go when their holder expires.
  return (hopeless == 0 or hopeless < current.count) and needs or abandon(self, current), due
end

---Sets the leases aside while a task works on them. A hand-over may take one from a slow save.
local function assign(spawn, need, leases, deadline)
  local first = leases[1]
  local limit = now()
    + (need == "leave" and first.holder.ttl or first.coll.defaults.timeout + LAPSE)
  for _, one in ipairs(leases) do
    one.busy_until = limit
  end
  spawn(function()
    work[need](leases, deadline)
    for _, one in ipairs(leases) do
      if one.busy_until == limit then
        local is_done = (need == "save" or need == "take_in") and not one.record.write
        one.busy_until = is_done and 0 or now() + RETRY
      end
    end
  end)
end

local function run_here(task)
  task()
end

---@param spawn fun(task: fun())
---@param deadline? number
---@return number? moment When to come back, if there are leases.
function Keeper:step(spawn, deadline)
  local busy, wake = {}, nil
  for current in pairs(self.holders) do
    busy[#busy + 1] = current.count > 0 and current or nil
  end
  for _, current in ipairs(busy) do
    local pace, steps = RETRY, 1
    if self.holders[current] and not self.client.closed then
      pace, steps = current:beat(deadline)
    end
    local needs, due = sort_out(self, current)
    for need, leases in pairs(needs) do
      assign(spawn, need, leases, deadline)
    end
    -- Holders wake at the same moments, so that the pool can pack their reads and writes together.
    wake = math.min(
      wake or math.huge,
      due or math.huge,
      (math.floor((now() + EARLY) / pace) + steps) * pace
    )
  end
  return wake
end

---@param deadline? number That of the call which it is a part of.
function Keeper:maintain(deadline)
  self:start()
  self:step(run_here, deadline)
end

---For an update that waits for room in a lease's log. If that lease is this client's and no loop
---runs meanwhile, nobody else can make it.
---@param id string
---@param deadline number
function Keeper:make_room(id, deadline)
  local adapter = self.client.host
  for found in pairs(self.holders) do
    if found.leases[id] and not (adapter.spawn and host.suspends(adapter)) then
      return self:maintain(deadline)
    end
  end
end

local function is_exiting(adapter)
  return adapter.is_exiting and adapter.is_exiting()
end

local function run(self, running)
  local adapter, limit = self.client.host, self.client.defaults.timeout
  running.event = adapter.bell and adapter.bell.event() or adapter.event()
  while self.running == running do
    running.expires = now() + 4 * limit + 2 * LAPSE
    running.is_woken = false
    local began = now()
    local wake = not is_exiting(adapter) and self:step(adapter.spawn)
    if is_exiting(adapter) then
      -- The exit may have begun while that step was waiting for a server.
      shutdown.end_all(
        self,
        { deadline = math.max(began + limit, now() + core.GRACE), tells_first = true }
      )
    end
    if not self:has_leases() then
      self.running = self.running ~= running and self.running or nil
    elseif wake then
      changes.watch(adapter)
      wake = running.is_woken and now() or wake
      running.expires = running.expires + wake - now()
      host.wait_until(running.event, wake)
    end
  end
end

---@return boolean
function Keeper:has_leases()
  for current in pairs(self.holders) do
    if current.count > 0 then
      return true
    end
  end
  return false
end

---Sees that its task runs, if the host can run one.
function Keeper:start()
  local adapter = self.client.host
  local spawn = adapter.spawn and (adapter.background or adapter.spawn)
  if spawn and not (self.running and now() < self.running.expires) and self:has_leases() then
    local running = { expires = now() + LAPSE }
    self.running = running
    spawn(function()
      run(self, running)
    end)
  end
end

function Keeper:wake()
  if self.running and self.running.event then
    self.running.is_woken = true -- It may be in the middle of a step.
    self.running.event:wake()
  end
end

return keeper
