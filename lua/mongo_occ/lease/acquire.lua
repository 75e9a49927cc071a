-- Takes a lease: waits until the document has none that counts, and then writes its own note.

local conflict = require("mongo_occ.store.conflict")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local fence = require("mongo_occ.lease.fence")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local keeper = require("mongo_occ.lease.keeper")
local lease = require("mongo_occ.lease.lease")
local leased = require("mongo_occ.store.leased")
local orphan = require("mongo_occ.lease.orphan")
local read = require("mongo_occ.store.read")
local records = require("mongo_occ.lease.records")
local report = require("mongo_occ.report")
local retry = require("mongo_occ.call.retry")
local state = require("mongo_occ.lease.state")
local task = require("mongo_occ.call.task")
local validate = require("mongo_occ.store.validate")
local write = require("mongo_occ.store.write")

---One use of `acquire`.
---@class mongo_occ.Acquiring
---@field call mongo_occ.Call
---@field task mongo_occ.Task
---@field opts mongo_occ.AcquireOptions With their defaults.
---@field began number
---@field outwaits boolean Nobody has set a `timeout`, so the first holder that it meets extends it.
---@field lease? mongo_occ.Lease Once it is held.

local acquire = {}

local now = core.now

-- In seconds: how often a waiter reads the document and asks its holder, and how long that stands.
local READ, ASK, STANDS = 0.05, 0.4, 1.5
-- An `acquire` that has not come back this long after its reply is taken to have been killed.
local LAPSE = 1
-- What is left, in seconds, for taking a lease whose holder has been outwaited.
local MARGIN = 5

local function is_passing(problem)
  return problem.kind == "unknown" or problem.kind == "unavailable"
end

local ASKED = ", who has not let go in time; try again, or outwait a holder that has crashed with a"
  .. " timeout longer than its ttl"
local NOT_ASKED = "; try again later, or ask for it with hand_over = true"

local function held_by(self, note)
  local message = "the lease is held by " .. report.describe(note.name)
  local problem = failure.new("leased", message .. (self.opts.hand_over and ASKED or NOT_ASKED))
  problem.holder = note.name
  return problem
end

---@return mongo_occ.Failure?
local function refusal(self)
  if self.began < keeper.of(self.call.client).refuses_until then
    return failure.new("closed", "the client has been releasing all its leases")
  end
end

---Whether the lease still counts. If so, its holder is asked to let go, or else it is `leased`.
local function ask(self, note, is_waiting)
  local call, db, hand_over = self.call, self.call.coll.db, self.opts.hand_over
  if hand_over and keeper.of(call.client):is_releasing(note.id) then
    return true -- Even if it has expired, its last save goes first.
  end
  local standing, problem = records.is_alive(call, db, note.holder, is_waiting)
  if standing and not (hand_over or standing.is_silent) then
    return true, held_by(self, note)
  elseif standing and self.outwaits then
    call.deadline, self.outwaits = math.max(call.deadline, now() + standing.seconds + MARGIN), false
  end
  if standing and hand_over then
    problem = select(2, records.request(call, db, note, math.min(STANDS, call.deadline - now())))
  end
  return standing, problem and not is_passing(problem) and problem or nil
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

---@param self mongo_occ.Acquiring
---@return mongo_occ.State|false|nil, mongo_occ.Failure?
local function read_when_free(self)
  local call, note, asked, ask_again = self.call, nil, nil, 0
  repeat
    local stored, problem = read.one(call, self.task, "all_seen")
    if problem then
      return nil,
        note and is_passing(problem) and call.deadline - now() < READ and held_by(self, note)
          or problem
    end
    note = leased.note(call.coll.rules, stored)
    local is_alive = note ~= nil ---@type any
    if note and (note.id ~= asked or now() > ask_again) then
      ask_again = now() + ASK
      is_alive, problem = ask(self, note, note.id == asked)
      asked = note.id
    end
    problem = problem or refusal(self)
    if problem then
      return nil, problem
    elseif is_alive == false then
      return stored
    end
    pause(call)
  until now() >= call.deadline
  return nil, held_by(self, note)
end

---A holder whose record is stored and has time left.
local function find_holder(self)
  local call = self.call
  local holder = keeper.of(call.client):holder(call.coll.db, self.opts.ttl)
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
    return find_holder(self)
  end
  return holder
end

---The state to put the note in, and its table; or nil and a failure.
local function next_state(self, stored)
  local coll = self.call.coll
  local after, detail
  if stored then
    after, detail = orphan.advance(coll, stored)
  elseif self.task.create then
    after, detail = coll.rules:first(self.task.create)
  else
    return nil, conflict.with(coll, false)
  end
  if not after then
    return failure.invalid(detail)
  elseif stored then
    return after, detail
  end
  local doc, problem = held.decode(coll, after)
  problem = problem or validate.state(coll, after)
  return not problem and after or nil, problem or doc
end

---Spreads the first saves over a period. They fall on a few moments, so that they go in batches.
local function first_save(new)
  local period = new.opts.save_every
  if not period then
    return math.huge
  end
  local gap = period / (new.coll.client.host.shares_pools and 5 or 40)
  local share = tonumber(new.fence.id:sub(1, 4), 16) / 0x10000
  return math.floor((now() + gap + (period - gap) * share) / gap) * gap
end

---Gives the program a lease whose first write has landed.
local function grant(self, new, stored)
  local coll, holder = new.coll, new.holder
  new.doc[coll.field] = held.version(coll, stored)
  new.record = held.find(held.hold(coll, new.doc, stored))
  new.record.owner, new.first_write, new.idle_state = new.owner, nil, stored
  new.due, new.busy_until, self.lease = first_save(new), 0, new
  state.change(new, "held")
  if new.due < now() + holder.pace or holder.dozes then
    holder.keeper:wake()
  end
end

---The keeper has the lease from before its write is sent, to clear it if the caller is killed.
---@param self mongo_occ.Acquiring
---@return mongo_occ.Failure?
local function take(self, holder, stored)
  local call, coll = self.call, self.call.coll
  local after, doc = next_state(self, stored)
  if not after or refusal(self) then
    return refusal(self) or doc
  end
  local own = fence.new(coll.rules, holder.id, self.opts.name)
  local made, problem = write.new(own:take(stored, after))
  if not made then
    return problem
  end
  local new = lease.new({
    doc = doc,
    coll = coll,
    given = self.task.given,
    opts = self.opts,
    holder = holder,
    fence = own,
    first_write = { before = stored, after = made.state, job = made.job },
  })
  new.busy_until, new.give_up = now() + LAPSE, call.deadline + holder.ttl
  holder:add(new)
  problem = write.send(call, made)
  new.first_write.job = nil
  if problem and problem.kind ~= "unknown" then
    state.advance(new, "ended")
    return not stored and conflict.of_creator(call, self.task, problem) or problem
  elseif not problem and new.state == "acquiring" and not (holder:is_gone() or refusal(self)) then
    return grant(self, new, made.state)
  end
  new.busy_until = 0
  state.advance(new, "orphaned")
  if refusal(self) then
    orphan.clear_all({ new }, call.deadline)
    return refusal(self)
  elseif problem and now() >= call.deadline then
    return failure.new("unavailable", "no reply came in time; the lease is not held")
  end
  return failure.missed()
end

local function attempt(self)
  local holder
  local stored, problem = read_when_free(self)
  if not problem then
    holder, problem = find_holder(self)
  end
  return retry.note(self.call, self.task, problem or take(self, holder, stored))
end

---@param call mongo_occ.Call
---@param given any
---@return mongo_occ.Lease?, mongo_occ.Failure?
function acquire.run(call, given)
  local opts = { ttl = 30, save_every = 10, hand_over = true, name = select(2, core.process()) }
  for name, value in pairs(call.opts) do
    opts[name] = value
  end
  local self = {
    call = call,
    opts = opts,
    began = call.began,
    outwaits = not (call.opts.timeout or call.defaults.is_timeout_set),
    task = task.new(call, call.coll, given, call.opts),
  }
  self.task.while_leased = true -- It deals with the holder itself.
  if not self.task.problem then
    retry.run(call, function(_, tasks)
      return attempt(self) and tasks or nil
    end, { self.task })
  end
  return self.lease, self.task.problem
end

return acquire
