-- Ends the lease of a dead holder, for a write that must not pass a live one.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local records = require("mongo_occ.lease.records")
local transport = require("mongo_occ.io.transport")

local expiry = {}

-- The seconds between looks at a silent holder.
local LOOK = 0.1

---A blocking program renews only in `maintain`, but this call shows that it is running.
local function is_own(client, id)
  for holder in pairs(client.keeper and client.keeper.holders or {}) do
    if holder.id == id and not holder:is_gone() then
      return true
    end
  end
  return false
end

---Waits out the grace of the holders that have expired, where the call has the time.
---@param holders table<string, string> The database of each.
---@param dead table<string, true> Gets those that are dead.
---@return mongo_occ.Failure?
local function find_dead(call, holders, dead)
  for id, db in pairs(holders) do
    local standing, problem = records.is_alive(call, db, id)
    if problem then
      return problem
    end
    local has_time = standing and core.now() + standing.seconds + 2 * LOOK < call.deadline
    holders[id] = standing and standing.is_silent and has_time and db or nil
    dead[id] = not standing or nil
  end
  if next(holders) then
    host.sleep(call.client.host, LOOK)
    return find_dead(call, holders, dead)
  end
end

---The caller's own write has not been sent, so a doubt about these is no doubt about that.
local function certain(problem)
  return problem
      and problem.kind == "unknown"
      and failure.new("unavailable", "no reply came while a dead holder's lease was being ended")
    or problem
end

---Takes each dead holder out of its note. The version stays, so that a write which knows only that
---version can still land.
---@param call mongo_occ.Call
---@param met mongo_occ.MetLease[]
---@return table<integer, true>? ended By `place`.
---@return mongo_occ.Failure?
function expiry.end_dead(call, met)
  local holders, dead, jobs, ended = {}, {}, {}, {}
  for _, one in ipairs(met) do
    holders[one.holder] = not is_own(call.client, one.holder) and one.coll.db or nil
  end
  local problem = find_dead(call, holders, dead)
  for _, one in ipairs(not problem and met or {}) do
    if dead[one.holder] then
      jobs[#jobs + 1], ended[one.place] = one.coll.rules:end_lease(one.state), true
    end
    host.breathe(call.client.host)
  end
  if not jobs[1] then
    return nil, certain(problem)
  end
  transport.run_all(call, jobs, function(i, accepted)
    local _, failed = transport.result(call, jobs[i], accepted)
    -- After a miss or a lost reply, the next read shows how things stand.
    local is_open = failed and (failed.kind == "missed" or failed.kind == "unknown")
    problem = problem or not is_open and failed or nil
    return problem
  end)
  return ended, problem
end

return expiry
