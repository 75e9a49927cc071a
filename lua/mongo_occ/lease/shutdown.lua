-- Releases all the leases of a client: for `release_all`, and for an end with no second try.

local callbacks = require("mongo_occ.lease.callbacks")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local merge = require("mongo_occ.store.merge")
local orphan = require("mongo_occ.lease.orphan")
local records = require("mongo_occ.lease.records")
local report = require("mongo_occ.report")
local saves = require("mongo_occ.lease.saves")
local state = require("mongo_occ.lease.state")
local unsaved = require("mongo_occ.lease.unsaved")

local shutdown = {}

local now = core.now

local PATHS_SHOWN = 10

local function leases_of(keeper, test)
  local found = {}
  for holder in pairs(keeper.holders) do
    for _, lease in pairs(holder.leases) do
      found[#found + 1] = (not test or test(lease)) and lease or nil
    end
  end
  return found
end

---Text that sorts about as the server sorts that `_id`.
local function sort_key(lease)
  local id = core.decode(core.id_key(lease.record.state))._id
  return type(id) == "number" and ("%020.0f"):format(id) or tostring(id)
end

---The leases that have a last save to make, by `_id`. In any other order, a server that is short of
---cache writes and reads the same pages again and again.
local function leases_to_save(keeper)
  local sorted, by_key = {}, {}
  for i, lease in ipairs(leases_of(keeper, state.saves)) do
    sorted[i] = sort_key(lease) .. " " .. i -- Collections can have the same `_id`.
    by_key[sorted[i]] = lease
  end
  table.sort(sorted)
  for i, key in ipairs(sorted) do
    sorted[i] = by_key[key]
  end
  return sorted
end

local function is_orphan(lease)
  return not (state.saves(lease) or orphan.is_in_flight(lease))
end

---Runs `task`, and fails each `acquire` that overlaps it: nothing would release that lease.
local function without_new_leases(keeper, deadline, task)
  keeper.refuses_until = math.max(keeper.refuses_until, deadline)
  local result = task()
  keeper.refuses_until = keeper.refuses_until == deadline and now() or keeper.refuses_until
  return result
end

---A lease that fails goes on.
---@param keeper mongo_occ.Keeper
---@param call mongo_occ.Call
---@return mongo_occ.Saving[] items
function shutdown.release_all(keeper, call)
  return without_new_leases(keeper, call.deadline, function()
    local items = saves.run(leases_to_save(keeper), {
      releases = true,
      is_automatic = true,
      opts = { timeout = call.timeout },
      deadline = call.deadline,
    })
    orphan.clear_all(leases_of(keeper, is_orphan), call.deadline)
    return items
  end)
end

---What a lease's table has that is not stored, in words; or nil.
local function describe_edits(lease)
  local is_read, paths = pcall(merge.changes, lease.record.coll, lease.doc, lease.record.state)
  if not (is_read and paths) then
    return "its edits"
  end
  local shown = {}
  for i = 1, math.min(#paths, PATHS_SHOWN) do
    shown[i] = report.describe(paths[i])
  end
  local more = #paths > #shown and (" and %d more"):format(#paths - #shown) or ""
  return shown[1] and "its edits to " .. table.concat(shown, ", ") .. more
end

---Says what is lost, and makes `is_held` false.
local function give_up(lease, problem)
  local edits = (state.saves(lease) or lease.unsaved) and describe_edits(lease)
  if edits then
    local cause = problem and problem.kind or "unavailable"
    local verb = cause == "unknown" and "may not have been" or "were not"
    local message = "the lease ends with its program, and %s %s saved (%s)"
    callbacks.report(lease, failure.new(cause, message:format(edits, verb, cause)), "always")
  end
  lease.why = state.saves(lease) and "lost" or lease.why
end

---@class mongo_occ.Ending
---@field deadline number
---@field opts? mongo_occ.CallOptions
---@field tells_first? boolean `on_end` is called before the last save.

---Returns the items of the last saves, and the failures by lease.
local function save_last(keeper, how)
  for _, lease in ipairs(how.tells_first and leases_of(keeper, state.saves) or {}) do
    state.advance(lease, "leaving", "released")
    state.advance(lease, "last_save")
  end
  local items, leases = saves.run(now() < how.deadline and leases_to_save(keeper) or {}, {
    releases = true,
    is_automatic = true,
    keeps_errors = true,
    opts = how.opts,
    deadline = how.deadline,
  })
  local problems = {}
  for i, item in ipairs(items) do
    problems[leases[i]] = item.problem
    if item.problem and unsaved.is_lasting(item.problem) and state.saves(leases[i]) then
      unsaved.end_lease(leases[i], item.problem)
      unsaved.report(leases[i], "always")
    end
  end
  return items, problems
end

---Ends every lease by the deadline: released, kept as unsaved, or else given up with a notice.
---@param keeper mongo_occ.Keeper
---@param how mongo_occ.Ending
---@return mongo_occ.Saving[] items
function shutdown.end_all(keeper, how)
  return without_new_leases(keeper, how.deadline, function()
    local items, problems = save_last(keeper, how)
    orphan.clear_all(leases_of(keeper, is_orphan), how.deadline)
    local left, holders = leases_of(keeper), keeper.holders
    keeper.holders = {}
    -- This comes first: a service may be killed while a record is removed, and others can then
    -- take the documents.
    for _, lease in ipairs(left) do
      give_up(lease, problems[lease])
    end
    for holder in pairs(holders) do
      -- Without the record, nobody has to outwait the notes that are left.
      if holder.count > 0 and now() < how.deadline then
        records.close(holder:begin(how.deadline), holder.db, holder.id)
      end
    end
    for _, lease in ipairs(left) do
      state.advance(lease, "ended")
    end
    return items
  end)
end

return shutdown
