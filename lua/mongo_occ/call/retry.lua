-- When to try again after a conflict, and how long to wait first.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local host = require("mongo_occ.host")

---@class mongo_occ.Policy
---@field timeout number
---@field deadline number
---@field attempts number
---@field backoff? table|function
---@field on_retry? function

local retry = {}

-- For a `backoff` table that gives only one of them.
local BASE, CAP = 0.02, 1

---A call's options over its defaults. The clock starts here.
---@param opts mongo_occ.RetryOptions
---@param defaults mongo_occ.RetryOptions
---@return mongo_occ.Policy
function retry.policy(opts, defaults)
  local timeout = opts.timeout or defaults.timeout
  return {
    timeout = timeout,
    deadline = core.now() + timeout,
    attempts = opts.attempts or defaults.attempts or math.huge,
    backoff = opts.backoff or defaults.backoff,
    on_retry = opts.on_retry or defaults.on_retry,
  }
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

---@param policy mongo_occ.Policy
---@param attempt integer
---@return boolean
function retry.allows(policy, attempt)
  return attempt < policy.attempts and core.now() < policy.deadline
end

---Waits before the next attempt. False if the deadline leaves no room for one.
---@param policy mongo_occ.Policy
---@param attempt integer
---@param adapter mongo_occ.Host
---@return boolean
function retry.wait(policy, attempt, adapter)
  local delay, left = delay_after(attempt, policy.backoff), policy.deadline - core.now()
  if type(policy.backoff) ~= "function" then
    -- A random wait is no reason to give up on time that is left.
    delay = math.min(delay, left / 2)
  end
  if delay >= left then
    return false
  end
  host.sleep(adapter, delay)
  return true
end

return retry
