-- While a document is leased, its stored copy lacks the holder's unsaved play. So a write that is
-- computed from that copy is refused. Such a write's filter also requires that there is no holder.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local read = require("mongo_occ.store.read")
local report = require("mongo_occ.report")

---A lease that is in a task's way.
---@class mongo_occ.MetLease
---@field place integer The task's, in its list.
---@field coll mongo_occ.Collection
---@field state mongo_occ.State
---@field holder string

local leased = {}

local STALE = "the document is leased by %s, so its stored copy may be old; send the change with"
  .. " update and up to 4 MiB of plain operators, acquire the lease, or pass while_leased = true"

local FULL = "the lease's holder, %s, has not taken in the earlier updates; see"
  .. " that the holder calls client:maintain() or runs its event loop"

leased.HOLDER = "_occ.lease.holder"
---Filters for the documents with no holder, and for those whose holder takes a log of updates.
leased.IS_FREE = { [leased.HOLDER] = { ["$exists"] = false } }
leased.HAS_LOG = { ["_occ.lease.logged"] = { ["$exists"] = true } }
---What a write needs to know of a lease. Its log may be large.
leased.FIELDS = { "_occ.lease.id", leased.HOLDER, "_occ.lease.name", "_occ.lease.logged" }

---Whether a state shows a lease, even one that has ended.
---@param rules any
---@param state mongo_occ.State|false|nil
---@return boolean
function leased.was_ever(rules, state)
  return state and rules:note(state, "lease") ~= nil or false
end

---A state with the lease that another shows, or with none.
---@param rules any
---@param state any
---@param other mongo_occ.State|false|nil
---@return mongo_occ.State
function leased.with_lease_of(rules, state, other)
  return rules:with_note(state, "lease", other and rules:note(other, "lease"))
end

---The note of the lease that a state is under, if any.
---@param rules any
---@param state mongo_occ.State|false|nil
---@return mongo_occ.LeaseNote?
function leased.note(rules, state)
  local bytes = state and rules:note(state, "lease")
  local note = bytes and core.decode(bytes)
  return note and type(note.holder) == "string" and note or nil
end

---The failure of a write that would be computed from this state.
---@param task { coll: mongo_occ.Collection, while_leased: boolean? }
---@param state mongo_occ.State|false|nil
---@param message? string A format for the holder's name, in place of the usual one.
---@return mongo_occ.Failure?
function leased.refusal(task, state, message)
  local note = not task.while_leased and leased.note(task.coll.rules, state)
  if note then
    local problem = failure.new("leased", (message or STALE):format(report.describe(note.name)))
    problem.holder = note.name
    return problem
  end
end

---For an update that finds a lease's log full: a miss, so that its caller waits and tries again.
---@param call mongo_occ.Call
---@param coll mongo_occ.Collection
---@param stored mongo_occ.State
---@return mongo_occ.Failure
function leased.wait_for_room(call, coll, stored)
  if call.client.keeper then
    call.client.keeper:make_room(core.decode(coll.rules:note(stored, "lease")).id, call.deadline)
  end
  return failure.missed(leased.refusal({ coll = coll }, stored, FULL))
end

---Ends the leases that keep tasks from their states, where the holders are dead.
---@param call mongo_occ.Call
---@param tasks { coll: mongo_occ.Collection, while_leased: boolean? }[]
---@param states (mongo_occ.State|false|nil)[]
---@return table<integer, true>? ended The places of the documents to read again, if there are any.
---@return mongo_occ.Failure?
function leased.end_dead(call, tasks, states)
  local met
  for place, task in ipairs(tasks) do
    local note = not task.while_leased and leased.note(task.coll.rules, states[place])
    if note then
      met = met or {}
      met[#met + 1] =
        { place = place, coll = task.coll, state = states[place], holder = note.holder }
    end
    host.breathe(call.client.host)
  end
  if met then
    return call.client.end_dead_leases(call, met)
  end
end

---As `read.one`, for a task that will write. A lease that the state shows is alive.
---@param call mongo_occ.Call
---@param task mongo_occ.Task
---@param freshness? mongo_occ.Freshness
---@return mongo_occ.State|false|nil, mongo_occ.Failure?
function leased.read(call, task, freshness)
  local state, problem = read.one(call, task, freshness)
  if not leased.was_ever(task.coll.rules, state) then
    return state, problem
  end
  local ended, unsure = leased.end_dead(call, { task }, { state })
  if unsure then
    return nil, unsure
  elseif ended then
    return leased.read(call, task, freshness or call.freshness or "all_seen")
  end
  return state
end

---The same for `read.many`.
---@param call mongo_occ.Call
---@param tasks mongo_occ.Task[]
---@param freshness? mongo_occ.Freshness
---@return (mongo_occ.State|false)[]? states, mongo_occ.Failure?, any culprit
function leased.read_many(call, tasks, freshness)
  local states, problem, culprit = read.many(call, tasks, freshness)
  if not states then
    return nil, problem, culprit
  end
  local ended, unsure = leased.end_dead(call, tasks, states)
  if unsure then
    return nil, unsure
  elseif ended then
    return leased.read_many(call, tasks, freshness or call.freshness or "all_seen")
  end
  return states
end

return leased
