-- The one retry loop: after a conflict, wait and attempt again.

local check = require("mongo_occ.check")
local conflict = require("mongo_occ.store.conflict")
local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local options = require("mongo_occ.options")
local report = require("mongo_occ.report")

---@class mongo_occ.Retrying: mongo_occ.Call
---@field attempt integer
---@field began number When the attempt began.
---@field hurries? boolean The last conflict calls for no wait, unless the caller has set one.
---@field missed? mongo_occ.Task[] Between attempts: those that wait for the next.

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

---False if the deadline leaves no room for another attempt.
local function wait(call)
  local backoff = context.option(call, "backoff")
  if call.hurries and not backoff then
    return true
  end
  local delay, left = delay_after(call.attempt, backoff), call.deadline - core.now()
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

---Returns whether to go on. If not, each task is left with its last problem.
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
  for _, task in ipairs(allowed and on_retry and missed or {}) do
    if task.problem.kind == "conflict" then
      on_retry(
        attempt,
        task.coll and report.about(task.coll, task.given, task.problem) or task.problem
      )
    end
  end
  if allowed and wait(call) then
    count(call, "retries", missed)
    for _, task in ipairs(missed) do
      task.refusal = nil
    end
    return true
  end
  for _, task in ipairs(missed) do
    local kind = task.problem.kind
    local takes_any_version = not task.if_match or core.if_match(task.if_match, "")
    if task.refusal and not task.problem.current then
      task.problem = task.refusal
    elseif kind == "missed" or (kind == "conflict" and takes_any_version) then
      task.problem = exhausted(attempt, task.problem)
    end
  end
  return false
end

---Calls `attempt(call, tasks)`, which gives each task that fails its problem and returns a list of
---those that missed, if any did. They are the tasks of the next attempt.
---@param call mongo_occ.Retrying
---@param attempt fun(call: any, tasks: any): mongo_occ.Task[]?
---@param tasks? mongo_occ.Task[]
function retry.run(call, attempt, tasks)
  for number = 1, math.huge do
    call.attempt, call.began, call.missed = number, core.now(), nil
    tasks = attempt(call, tasks)
    call.missed = tasks
    if not (tasks and tasks[1] and before_retry(call, tasks)) then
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
