-- Tells the program about a lease. An error in a callback is only a notice, since it must not keep
-- the other leases from being saved.

local check = require("mongo_occ.check")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local notice = require("mongo_occ.notice")
local report = require("mongo_occ.report")

local callbacks = {}

local is_in_on_save = false

local function tell_raised(lease, name, problem)
  local message = failure.describe_raised("a lease's " .. name, problem)
  notice.tell(lease.coll.client, "callback_error", message)
end

---@param lease mongo_occ.Lease
---@param name "on_change"|"on_end"|"on_error"
---@param argument any
function callbacks.run(lease, name, argument)
  if lease.opts[name] then
    local ok, problem = host.protect(lease.opts[name], lease, argument)
    if not ok then
      tell_raised(lease, name, problem)
    end
  end
end

---@param lease mongo_occ.Lease
---@param is_last boolean
function callbacks.on_save(lease, is_last)
  if is_in_on_save then
    check.misuse("on_save cannot save a lease; its edits go with the save that called it")
  elseif lease.opts.on_save then
    is_in_on_save = true
    -- A function that `gsub` calls cannot yield.
    local ok, problem = pcall(string.gsub, "x", "x", function()
      lease.opts.on_save(lease, is_last)
    end)
    is_in_on_save = false
    if not ok then
      tell_raised(lease, "on_save", problem)
    end
  end
end

---Tells `on_error` of a failure that no call returns. Without `on_error` it is a notice.
---@param lease mongo_occ.Lease
---@param problem mongo_occ.Failure
---@param notices? "never"|"always" Whether there is `on_error` or not.
function callbacks.report(lease, problem, notices)
  problem = report.about(lease.coll, lease.given, problem)
  if problem.message == problem.reason then -- A raised error's own text names no document.
    problem.message = ("%s %s: %s"):format(
      lease.coll.name,
      report.describe(lease.given),
      problem.reason
    )
  end
  if notices == "always" or not (notices or lease.opts.on_error) then
    notice.tell(lease.coll.client, "lease_not_saved", "a lease was not saved: " .. problem.message)
  end
  callbacks.run(lease, "on_error", problem)
end

return callbacks
