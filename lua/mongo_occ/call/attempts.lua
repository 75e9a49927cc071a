-- The loop that `modify` and `transact` share: after a conflict, wait and attempt again.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local read = require("mongo_occ.store.read")
local report = require("mongo_occ.report")
local retry = require("mongo_occ.call.retry")

---@class mongo_occ.Attempting
---@field policy mongo_occ.Policy
---@field attempt integer
---@field hurries? boolean The last conflict calls for no wait, unless the caller has set one.

local attempts = {}

-- An attempt that the deadline cuts shorter than this says nothing about the server.
local SHORT = 0.5

---What a read after a miss has shown. `stored` is nil if the read failed.
---@param task mongo_occ.Task
---@param stored? string|false
---@return mongo_occ.Failure
function attempts.conflict(task, stored)
  if stored == nil or (stored == false and task.create) then
    return failure.new("conflict", "conflict: another write came first")
  end
  return held.conflict(task.coll, stored)
end

---@param count integer
---@param last? mongo_occ.Failure The last conflict. It stands if it proved to be something else.
---@return mongo_occ.Failure
function attempts.exhausted(count, last)
  if last and last.kind ~= "conflict" then
    return last
  end
  local problem = failure.new("exhausted", ("still conflicting at attempt %d"):format(count))
  problem.current = last and last.current
  return problem
end

---Time that runs out among conflicts is `exhausted`, whichever step it ran out in.
---@param problem mongo_occ.Failure
---@param call mongo_occ.Attempting
---@param began number When the attempt began.
---@return mongo_occ.Failure
function attempts.blame(problem, call, began)
  local ran_out = call.attempt > 1 and call.policy.deadline - began < SHORT
  return problem.kind == "unavailable" and ran_out and attempts.exhausted(call.attempt - 1)
    or problem
end

---@return mongo_occ.Failure? problem Nil to go on.
local function before_retry(call, task)
  local policy, attempt, client = call.policy, call.attempt, task.coll.client
  client.counts.conflicts = client.counts.conflicts + 1
  local allowed, last = retry.allows(policy, attempt), nil
  -- Learning what is stored costs a read, so only those who will look at it pay.
  if policy.on_retry or not allowed then
    last = attempts.conflict(task, (read.one(task.coll, task.key, policy.deadline)))
  end
  if not allowed or (last and last.kind ~= "conflict") then
    return task.if_match and last or attempts.exhausted(attempt, last)
  elseif last then
    policy.on_retry(attempt, report.about(task.coll, task.given, last))
  end
  if (policy.backoff or not call.hurries) and not retry.wait(policy, attempt, client.host) then
    return attempts.exhausted(attempt, last)
  end
  client.counts.retries, call.attempt = client.counts.retries + 1, attempt + 1
end

---`attempt(call)` returns a result; or nil, a failure and the task that it concerns.
---@param call mongo_occ.Attempting
---@param attempt function
---@return any result, mongo_occ.Failure? problem Ready for the caller.
function attempts.run(call, attempt)
  while true do
    local began = core.now()
    local result, problem, task = attempt(call)
    if result then
      return result
    elseif problem.kind == "missed" then
      problem = before_retry(call, task)
    else
      problem = attempts.blame(problem, call, began)
    end
    if problem then
      return nil, report.about(task.coll, task.given, problem)
    end
  end
end

return attempts
