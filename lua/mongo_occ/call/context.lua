-- What every public call starts with: its checked options, and its clock.

local check = require("mongo_occ.check")
local host = require("mongo_occ.host")

---What a read must not be older than: this client's writes, all that it has seen, anybody's writes.
---@alias mongo_occ.Freshness "own_writes"|"all_seen"|"linearizable"

---The options and deadline of one public call.
---@class mongo_occ.Call
---@field client mongo_occ.Client
---@field coll mongo_occ.Collection Nil for a call on the client.
---@field opts table
---@field defaults table
---@field timeout number
---@field deadline number
---@field earliest_deadline? number Where it stands for a group of calls: the first of theirs.
---@field freshness? mongo_occ.Freshness
---@field attempt integer The round of the retry loop that it is in.
---@field began number When that round began.
---@field last_job? mongo_occ.Job The last that it was suspended for.

local context = {}

---An option of a call, or else its default.
---@param call mongo_occ.Call
---@param name string
---@return any
function context.option(call, name)
  local value = call.opts[name]
  if value == nil then
    return call.defaults[name]
  end
  return value
end

---Whether a call may compute a write to this collection from the stored copy of a leased document.
---@param call mongo_occ.Call
---@param coll mongo_occ.Collection
---@return boolean?
function context.while_leased(call, coll)
  local given = call.opts.while_leased
  return given == nil and coll.defaults.while_leased or given
end

---@param client? mongo_occ.Client
---@param defaults table
---@param opts any
---@param rules table<string, mongo_occ.Rule>
---@param coll? mongo_occ.Collection
---@return mongo_occ.Call
function context.begin(client, defaults, opts, rules, coll)
  opts = check.options(opts, rules)
  local timeout, now = opts.timeout or defaults.timeout, host.begin()
  local call = {
    client = client,
    coll = coll,
    opts = opts,
    defaults = defaults,
    timeout = timeout,
    deadline = now + timeout,
    attempt = 1,
    began = now,
  }
  call.freshness = context.option(call, "linearizable") and "linearizable" or nil
  if client and client.starting then
    client.starting.call, client.starting = call, false -- So that `on_call` learns its attempts.
  end
  return call
end

return context
