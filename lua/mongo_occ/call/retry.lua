-- The one retry loop: after a conflict, wait and attempt again.

local check = require("mongo_occ.check")
local conflict = require("mongo_occ.store.conflict")
local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local notice = require("mongo_occ.notice")
local options = require("mongo_occ.options")
local report = require("mongo_occ.report")

---What one kind of call puts in the place of its collection's defaults. False stands for none.
---@class mongo_occ.RetryPolicy
---@field attempts? false
---@field backoff? false
---@field on_retry? false
---What an error in `on_retry` or `backoff` does, if it is not to be raised: it fails its task, or
---it becomes a notice and the call goes on.
---@field errors? "fail"|"notice"

local retry = {}

-- The defaults for a `backoff` table that leaves one of its fields out.
local BASE, CAP = 0.02, 1
-- An attempt that the deadline cuts shorter than this says nothing about the server.
local SHORT = 0.5
-- The default waits shrink with the time that is left, so that this many more always fit.
local WAITS_LEFT = 12

local USUAL = {}

local function option(call, policy, name)
  if policy[name] == false then
    return call.opts[name]
  end
  return context.option(call, name)
end

local function delay_after(attempt, backoff)
  if not backoff then
    return core.default_backoff(attempt)
  elseif type(backoff) == "table" then
    local base = backoff.base or BASE
    return core.backoff(attempt, base, backoff.cap or math.max(base, CAP))
  end
  local seconds = backoff(attempt)
  if type(seconds) ~= "number" or seconds ~= seconds then
    check.misuse("the backoff function must return seconds, not %s", tostring(seconds))
  end
  return seconds
end

---Runs the user's `on_retry` or `backoff`. Returns the failure that its error makes, or its result.
local function consult(call, policy, name, callback)
  if not policy.errors then
    return nil, callback()
  end
  local ok, result = host.pcall(callback)
  if ok then
    return nil, result
  elseif policy.errors == "fail" then
    return failure.raised(name, result)
  end
  notice.tell(call.client, "callback_error", failure.describe_raised(name, result))
end

---False if the deadline leaves no room for another attempt, or `backoff` has made a failure.
local function wait(call, policy, hurries)
  local backoff = option(call, policy, "backoff")
  if hurries and not backoff then
    return true
  end
  local problem, delay = consult(call, policy, "backoff", function()
    return delay_after(call.attempt, backoff)
  end)
  if problem then
    return false, problem
  end
  local left = call.deadline - core.now()
  delay = delay or math.min(delay_after(call.attempt), left / WAITS_LEFT)
  if type(backoff) ~= "function" then
    -- A random wait is shortened to fit, so that the call uses the time that it has left.
    delay = math.min(delay, left / (backoff and 2 or WAITS_LEFT))
  end
  if delay < left then
    host.sleep(call.client and call.client.host or host.find(), delay)
  end
  return delay < left
end

local function exhausted(count, last)
  local problem = failure.new("exhausted", ("still conflicting at attempt %d"):format(count))
  problem.current = last and last.current
  return problem
end

local function count(call, name, tasks)
  if call.client then
    call.client.counts[name] = call.client.counts[name] + #tasks
  end
end

---Returns the tasks that go on.
local function tell_conflicts(call, policy, missed, on_retry)
  local left = {}
  for _, task in ipairs(missed) do
    local told, problem = task.problem, nil
    if told.kind == "conflict" then
      told = task.coll and report.about(task.coll, task.given, told) or told
      problem = consult(call, policy, "on_retry", function()
        on_retry(call.attempt, told)
      end)
    end
    task.problem, left[#left + 1] = problem or task.problem, not problem and task or nil
  end
  return left
end

---The problem of a task that has missed, and gets no more attempts.
local function last_problem(call, task, refusal)
  local problem = task.problem
  local takes_any_version = not task.if_match or core.if_match(task.if_match, "")
  if refusal and not problem.current then
    return refusal
  elseif problem.kind == "missed" or (problem.kind == "conflict" and takes_any_version) then
    return exhausted(call.attempt, problem)
  end
  return problem
end

---Returns the tasks of the next attempt. Each of the others is left with its last problem.
local function before_retry(call, policy, missed, hurries)
  local on_retry, refusals = option(call, policy, "on_retry"), {}
  local allowed = call.attempt < (option(call, policy, "attempts") or math.huge)
    and core.now() < call.deadline
  for _, task in ipairs(missed) do
    refusals[task] = task.problem.refusal
  end
  if missed[1].problem.kind == "missed" then
    count(call, "conflicts", missed)
    -- Learning what is stored costs a read, so only those who will look at it pay.
    if on_retry or not allowed then
      conflict.explain(call, missed)
    end
  end
  if allowed and on_retry then
    missed = tell_conflicts(call, policy, missed, on_retry)
  end
  local has_waited, raised
  if allowed and missed[1] then
    has_waited, raised = wait(call, policy, hurries)
  end
  if has_waited then
    count(call, "retries", missed)
    return missed
  end
  for _, task in ipairs(missed) do
    task.problem = raised or last_problem(call, task, refusals[task])
  end
end

---Calls `attempt(call, tasks)`, which gives each task that fails its problem and returns a list of
---those that missed, if any did. They are the tasks of the next attempt. A true second result says
---that contention did not cause the miss, so the default back-off is skipped.
---@param call mongo_occ.Call
---@param attempt fun(call: mongo_occ.Call, tasks: any): mongo_occ.Task[]?, boolean?
---@param tasks? mongo_occ.Task[]
---@param policy? mongo_occ.RetryPolicy
function retry.run(call, attempt, tasks, policy)
  for number = 1, math.huge do
    call.attempt, call.began = number, core.now()
    local missed, hurries = attempt(call, tasks)
    tasks = missed and missed[1] and before_retry(call, policy or USUAL, missed, hurries)
    if not (tasks and tasks[1]) then
      return
    end
  end
end

---Gives a task its problem. Time that runs out among conflicts is `exhausted`, whichever step it
---ran out in. Returns whether the task missed.
---@param call mongo_occ.Call
---@param task mongo_occ.Task
---@param problem? mongo_occ.Failure
---@return boolean
function retry.note(call, task, problem)
  local kind = problem and problem.kind
  local ran_out = kind == "unavailable" and call.attempt > 1 and call.deadline - call.began < SHORT
  task.problem = ran_out and exhausted(call.attempt - 1) or problem
  return kind == "missed"
end

local DEFAULTS = { timeout = options.DEFAULT_TIMEOUT }
local unpack = table.unpack or unpack

local function collect(...)
  return { n = select("#", ...), ... }
end

---Calls `fn(attempt)` again for as long as it returns a `conflict` failure, and returns what it
---last returned. It is for a function that makes one write at a version, as its last step.
---@param fn fun(attempt: integer): any
---@param opts? mongo_occ.RetryOptions
---@return any ...
function retry.on_conflict(fn, opts)
  check.argument(fn, "function", "fn")
  local results
  retry.run(context.begin(nil, DEFAULTS, opts, options.retry), function(call)
    results = collect(fn(call.attempt))
    local problem = results[3]
    if not results[1] and type(problem) == "table" and problem.kind == "conflict" then
      call.client = report.clients[problem]
      return { { problem = problem } }
    end
  end)
  return unpack(results, 1, results.n)
end

return retry
