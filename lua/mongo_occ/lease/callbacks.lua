-- Tells the program about a lease. An error in a callback is only a notice, since it must not keep
-- the other leases from being saved.

local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local notice = require("mongo_occ.notice")
local report = require("mongo_occ.report")

local callbacks = {}

---@param lease mongo_occ.Lease
---@param name "on_change"|"on_end"|"on_error"
---@param argument any
function callbacks.run(lease, name, argument)
  if lease.opts[name] then
    local ok, problem = host.protect(lease.opts[name], lease, argument)
    if not ok then
      local message = failure.describe_raised("a lease's " .. name, problem)
      notice.tell(lease.coll.client, "callback_error", message)
    end
  end
end

---Reports a failure that no call returns. Without `on_error`, the first of a series is a notice.
---@param lease mongo_occ.Lease
---@param problem mongo_occ.Failure
---@param is_repeat? boolean
function callbacks.report(lease, problem, is_repeat)
  problem = report.about(lease.coll, lease.given, problem)
  if not (lease.opts.on_error or is_repeat) then
    notice.tell(lease.coll.client, "lease_not_saved", "a lease was not saved: " .. problem.message)
  end
  callbacks.run(lease, "on_error", problem)
end

return callbacks
