-- Takes a lease: waits until the document has none that counts, and then writes its own note.

local conflict = require("mongo_occ.store.conflict")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local fence = require("mongo_occ.lease.fence")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local keeper = require("mongo_occ.lease.keeper")
local lease = require("mongo_occ.lease.lease")
local orphan = require("mongo_occ.lease.orphan")
local proof = require("mongo_occ.call.proof")
local read = require("mongo_occ.store.read")
local records = require("mongo_occ.lease.records")
local report = require("mongo_occ.report")
local retry = require("mongo_occ.call.retry")
local task = require("mongo_occ.call.task")
local validate = require("mongo_occ.store.validate")
local write = require("mongo_occ.store.write")

---@class mongo_occ.Acquiring: mongo_occ.Retrying, mongo_occ.Task
---@field coll mongo_occ.Collection
---@field settings mongo_occ.AcquireOptions With their defaults.
---@field lease? mongo_occ.Lease

local acquire = {}

local now = core.now

-- In seconds: how often a waiter reads the document and asks its holder, and how long that stands.
local READ, ASK, STANDS = 0.05, 0.4, 1.5
-- An `acquire` that has not come back this long after its reply is taken to have been killed.
local LAPSE = 1

local function is_passing(problem)
  return problem.kind == "unknown" or problem.kind == "unavailable"
end

local ASKED = ", who has not let go in time; try again, or outwait a holder that has crashed with a"
  .. " timeout longer than its ttl"
local NOT_ASKED = "; try again later, or ask for it with hand_over = true"

local function leased(call, note)
  local message = "the lease is held by " .. report.describe(note.name)
  local problem = failure.new("leased", message .. (call.settings.hand_over and ASKED or NOT_ASKED))
  problem.holder = note.name
  return problem
end

---Whether the lease still counts. If it does, its holder is asked to let go.
local function ask(call, note)
  if call.settings.hand_over and keeper.of(call.client):is_releasing(note.id) then
    return true -- Even if it has expired, its last save goes first.
  end
  local db = call.coll.db
  local is_alive, problem = records.is_alive(call, db, note.holder)
  if is_alive and call.settings.hand_over then
    problem = select(2, records.request(call, db, note, math.min(STANDS, call.deadline - now())))
  end
  return is_alive, problem and not is_passing(problem) and problem or nil
end

---Waits before the next try. Where no loop runs meanwhile it does the keeper's work, since the
---holder may be this very client.
local function pause(call)
  local adapter = call.client.host
  if now() < call.deadline and not (adapter.spawn and host.suspends(adapter)) then
    keeper.of(call.client):maintain(math.max(call.deadline, now() + core.GRACE))
  end
  host.sleep(adapter, math.min(READ, call.deadline - now()))
end

---@param call mongo_occ.Acquiring
---@return mongo_occ.State|false|nil, mongo_occ.Failure?
local function read_when_free(call)
  local note, asked, ask_again = nil, nil, 0
  repeat
    local stored, problem = read.one(call, call, "all_seen")
    if problem then
      return nil,
        note and is_passing(problem) and call.deadline - now() < READ and leased(call, note)
          or problem
    end
    note = fence.of(call.coll.rules, stored or false)
    local is_alive = note ~= nil ---@type boolean?
    if note and (note.id ~= asked or now() > ask_again or not call.settings.hand_over) then
      asked, ask_again = note.id, now() + ASK
      is_alive, problem = ask(call, note)
    end
    if is_alive == false then
      return stored
    elseif problem or is_alive and not call.settings.hand_over then
      return nil, problem or leased(call, note)
    end
    pause(call)
  until now() >= call.deadline
  return nil, leased(call, note)
end

---A holder whose record is stored and has time left.
local function find_holder(call)
  local holder = keeper.of(call.client):holder(call.coll.db, call.settings.ttl)
  local problem = holder:prepare(call)
  if problem and not is_passing(problem) then
    return nil, problem
  elseif problem and now() >= call.deadline then
    local unwritten = failure.copy(problem)
    unwritten.kind = "unavailable"
    unwritten.message = "occ_leases could not be written: " .. problem.message
    return nil, unwritten
  elseif problem or holder ~= holder.keeper:holder(holder.db, holder.ttl) then
    pause(call)
    return find_holder(call)
  end
  return holder
end

---The state to put the note in, and its table; or nil and a failure.
local function next_state(call, stored)
  local coll = call.coll
  local state, detail
  if stored then
    state, detail = orphan.advance(coll, stored)
  elseif call.create then
    state, detail = coll.rules:first(call.create)
  else
    return nil, conflict.with(coll, false)
  end
  if not state then
    return failure.invalid(detail)
  elseif stored then
    return state, detail
  end
  local doc, problem = held.decode(coll, state)
  problem = problem or validate.state(coll, state)
  return not problem and state or nil, problem or doc
end

---Spreads the first saves over a period. They fall on a few moments, so that they go in batches.
local function first_save(self)
  local period = self.opts.save_every
  if not period then
    return math.huge
  end
  local gap = period / (self.coll.client.host.shares_pools and 5 or 40)
  local share = tonumber(self.fence.id:sub(1, 4), 16) / 0x10000
  return math.floor((now() + gap + (period - gap) * share) / gap) * gap
end

---Sends the first write. Where the reply is late or lost, the document shows whether it landed.
---@return mongo_occ.Failure?
local function send(call, self, made)
  local is_running
  proof.send(call, { made }, function()
    is_running = made.job and made.job:limit()
  end)
  if not made.job then
    return made.problem
  end
  self.busy = now() + LAPSE
  local stored, unread = read.one(call, self.orphan, "all_seen")
  if is_running and (unread or read.confirms(call.coll, self.orphan.before, stored or false)) then
    return send(call, self, made)
  end
  made.job:stop()
  return not self.fence:holds(stored or false) and made.problem or nil
end

---Until its write has been seen to land the lease is an orphan, which the keeper clears.
---@param call mongo_occ.Acquiring
---@return mongo_occ.Failure?
local function take(call, holder, stored)
  local coll, state, doc = call.coll, next_state(call, stored)
  if not state then
    return doc
  end
  local own = fence.new(coll.rules, holder.id, call.settings.name)
  local made, problem = write.new(coll.rules:write(stored, own:take(state)))
  if not made then
    return problem
  end
  local self = lease.new({
    doc = doc,
    coll = coll,
    given = call.given,
    opts = call.settings,
    holder = holder,
    fence = own,
    due = math.huge,
    busy = now() + LAPSE,
    give_up = call.deadline + holder.ttl,
    orphan = { coll = coll, key = made.state, before = stored, job = made.job },
  })
  holder.leases[own.id], holder.count = self, holder.count + 1
  holder.keeper:start()
  if holder.dozes then
    holder.keeper:wake()
  end
  problem = send(call, self, made)
  if problem and problem.kind ~= "unknown" then
    lease.forget(self)
    return not stored and conflict.of_creator(call, call, problem) or problem
  end
  self.busy, self.give_up, self.orphan.job = 0, now() + holder.ttl, nil
  if problem and now() >= call.deadline then
    return failure.new("unavailable", "no reply came in time; the lease is not held")
  elseif problem or own.lost or not holder.leases[own.id] or holder:is_gone() then
    return failure.missed()
  end
  doc[coll.field] = held.version(coll, made.state)
  self.record = held.find(held.hold(coll, doc, made.state))
  self.record.fence, self.orphan, self.due, call.lease = own, nil, first_save(self), self
  if self.due < now() + holder.pace or holder.dozes then
    holder.keeper:wake()
  end
end

local function attempt(call, tasks)
  local holder
  local stored, problem = read_when_free(call)
  if not problem then
    holder, problem = find_holder(call)
  end
  return retry.note(call, call, problem or take(call, holder, stored)) and tasks or nil
end

---@param call mongo_occ.Acquiring
---@param given any
---@return mongo_occ.Lease?, mongo_occ.Failure?
function acquire.run(call, given)
  local settings = { ttl = 30, save_every = 10, hand_over = true, name = select(2, core.process()) }
  for name, value in pairs(call.opts) do
    settings[name] = value
  end
  call.settings, call.given = settings, given
  call.problem = task.prepare(call, call, { create = settings.create })
  if not call.problem then
    retry.run(call, attempt, { call })
  end
  return call.lease, call.problem
end

return acquire
