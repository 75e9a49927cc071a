-- `occ.retry`: the retry loop for code that writes with the primitive.

local check = require("mongo_occ.check")
local host = require("mongo_occ.host")
local options = require("mongo_occ.options")
local report = require("mongo_occ.report")
local retry = require("mongo_occ.call.retry")

local retry_loop = {}

local DEFAULTS = { timeout = options.DEFAULT_TIMEOUT }
local unpack = table.unpack or unpack

local function pack(...)
  return { n = select("#", ...), ... }
end

---Calls `fn(attempt)` again for as long as it returns a `conflict` failure, and returns what it
---last returned. It is for a function that makes one write with the primitive, as its last step.
---@param fn fun(attempt: integer): any
---@param opts? mongo_occ.RetryOptions
---@return any ...
function retry_loop.run(fn, opts)
  check.argument(fn, "function", "fn")
  local policy, attempt = retry.policy(check.options(opts, options.retry), DEFAULTS), 0
  while true do
    attempt = attempt + 1
    local results = pack(fn(attempt))
    local problem = not results[1] and type(results[3]) == "table" and results[3]
    if not (problem and problem.kind == "conflict" and retry.allows(policy, attempt)) then
      return unpack(results, 1, results.n)
    end
    if policy.on_retry then
      policy.on_retry(attempt, problem)
    end
    local client = report.origins[problem]
    if not retry.wait(policy, attempt, client and client.host or host.find()) then
      return unpack(results, 1, results.n)
    elseif client then
      client.counts.retries = client.counts.retries + 1
    end
  end
end

return retry_loop
