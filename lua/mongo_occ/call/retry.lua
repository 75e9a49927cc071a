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

---@class mongo_occ.Retrying: mongo_occ.Call
---@field attempt integer
---@field began number When the attempt began.
---@field hurries? boolean The last conflict calls for no wait, unless the caller has set one.
---@field keeps_errors? boolean An error from the user's code fails its task, and is not raised.
---@field is_automatic? boolean The program has not asked for these very tables to be saved.

local retry = {}

-- For a `backoff` table that gives only one of them.
local BASE, CAP = 0.02, 1
-- An attempt that the deadline cuts shorter than this says nothing about the server.
local SHORT = 0.5
-- The default waits shrink with the time that is left, so that this many more always fit.
local WAITS_LEFT = 12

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
local function consult(call, name, callback)
  if not (call.keeps_errors or call.is_automatic) then
    return nil, callback()
  end
  local ok, result = host.pcall(callback)
  if ok then
    return nil, result
  elseif not call.is_automatic then
    return failure.raised(name, result)
  end
  -- The save goes on: the same error would end each later one too, and the edits would be lost.
  notice.tell(call.client, "callback_error", failure.describe_raised(name, result))
end

---False if the deadline leaves no room for another attempt, or `backoff` has made a failure.
local function wait(call)
  local backoff = context.option(call, "backoff")
  if call.hurries and not backoff then
    return true
  end
  local problem, delay = consult(call, "backoff", function()
    return delay_after(call.attempt, backoff)
  end)
  if problem then
    return false, problem
  end
  local left = call.deadline - core.now()
  delay = delay or math.min(delay_after(call.attempt), left / WAITS_LEFT)
  if type(backoff) ~= "function" then
    -- A random wait is no reason to give up on time that is left.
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
local function tell_conflicts(call, missed, on_retry)
  local left = {}
  for _, task in ipairs(missed) do
    local told, problem = task.problem, nil
    if told.kind == "conflict" then
      told = task.coll and report.about(task.coll, task.given, told) or told
      problem = consult(call, "on_retry", function()
        on_retry(call.attempt, told)
      end)
    end
    task.problem, left[#left + 1] = problem or task.problem, not problem and task or nil
  end
  return left
end

---Returns the tasks of the next attempt. Each of the others is left with its last problem.
local function before_retry(call, missed)
  local attempt, on_retry = call.attempt, context.option(call, "on_retry")
  local allowed = attempt < (context.option(call, "attempts") or math.huge)
    and core.now() < call.deadline
  if missed[1].problem.kind == "missed" then
    count(call, "conflicts", missed)
    -- Learning what is stored costs a read, so only those who will look at it pay.
    if on_retry or not allowed then
      conflict.explain(call, missed)
    end
  end
  if allowed and on_retry then
    missed = tell_conflicts(call, missed, on_retry)
  end
  local has_waited, raised
  if allowed and missed[1] then
    has_waited, raised = wait(call)
  end
  if has_waited then
    count(call, "retries", missed)
    for _, task in ipairs(missed) do
      task.refusal = nil
    end
    return missed
  end
  for _, task in ipairs(missed) do
    local kind = task.problem.kind
    local takes_any_version = not task.if_match or core.if_match(task.if_match, "")
    if raised then
      task.problem = raised
    elseif task.refusal and not task.problem.current then
      task.problem = task.refusal
    elseif kind == "missed" or (kind == "conflict" and takes_any_version) then
      task.problem = exhausted(attempt, task.problem)
    end
  end
end

---Calls `attempt(call, tasks)`, which gives each task that fails its problem and returns a list of
---those that missed, if any did. They are the tasks of the next attempt.
---@param call mongo_occ.Retrying
---@param attempt fun(call: any, tasks: any): mongo_occ.Task[]?
---@param tasks? mongo_occ.Task[]
function retry.run(call, attempt, tasks)
  for number = 1, math.huge do
    call.attempt, call.began = number, core.now()
    tasks = attempt(call, tasks)
    tasks = tasks and tasks[1] and before_retry(call, tasks)
    if not (tasks and tasks[1]) then
      return
    end
  end
end

---Gives a task its problem. Time that runs out among conflicts is `exhausted`, whichever step it
---ran out in. Returns whether the task missed.
---@param call mongo_occ.Retrying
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

local function keep_results(call, ...)
  call.results = { n = select("#", ...), ... }
  local value, _, problem = ...
  if not value and type(problem) == "table" and problem.kind == "conflict" then
    call.client = report.origins[problem]
    return { { problem = problem } }
  end
end

---Calls `fn(attempt)` again for as long as it returns a `conflict` failure, and returns what it
---last returned. It is for a function that makes one write at a version, as its last step.
---@param fn fun(attempt: integer): any
---@param opts? mongo_occ.RetryOptions
---@return any ...
function retry.on_conflict(fn, opts)
  check.argument(fn, "function", "fn")
  local call = context.begin(nil, DEFAULTS, opts, options.retry)
  retry.run(call, function()
    return keep_results(call, fn(call.attempt))
  end)
  return unpack(call.results, 1, call.results.n)
end

return retry
