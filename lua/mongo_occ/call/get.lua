-- Reads by key.

local budget = require("mongo_occ.store.budget")
local conflict = require("mongo_occ.store.conflict")
local core = require("mongo_occ.core")
local fields = require("mongo_occ.store.fields")
local filter = require("mongo_occ.store.filter")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local markers = require("mongo_occ.markers")
local read = require("mongo_occ.store.read")

local get = {}

---Fills in a target's key, and what its read needs for the option `fields`.
---@param known? table<string, string> The options that it has made, for each kind of key.
local function aim(call, target, given, known)
  local problem, projection
  target.key, problem = read.key(given)
  if problem or not call.opts.fields then
    return problem
  end
  known = known or {}
  local where = markers.fields_of(given)
  local is_id = not where or (where._id ~= nil and not core.field_names(target.key)[2])
  local kind = is_id and "id" or "where"
  target.options = known[kind]
  if not target.options then
    projection, problem = fields.projection(call)
  end
  if projection then
    target.options, problem = filter.options(call, { projection = projection }, is_id)
    known[kind] = target.options
  end
  return problem
end

---@param call mongo_occ.Single
---@param given any The key.
---@return table?, mongo_occ.Failure?
function get.one(call, given)
  local unfit = aim(call, call, given)
  if unfit then
    return nil, unfit
  end
  local state, problem = read.one(call, call)
  if state then
    return fields.open(call, state)
  end
  return nil, problem or conflict.with(call.coll, false)
end

---A failure that is about one of the keys leaves that in `call.culprit`.
---@param call mongo_occ.Call
---@param list any[] The keys.
---@return (table|false)[]?, mongo_occ.Failure?
function get.many(call, list)
  local targets, known, bytes = {}, {}, 0
  for i, given in ipairs(list) do
    targets[i] = { coll = call.coll, given = given }
    local problem = aim(call, targets[i], given, known)
    if problem then
      call.culprit = targets[i]
      return nil, problem
    end
    bytes = bytes + #targets[i].key + #(targets[i].options or "")
    problem = budget.check(bytes, #list)
    if problem then
      return nil, problem
    end
    host.breathe(call.client.host)
  end
  local states, problem = read.many(call, targets)
  if not states then
    return nil, problem
  end
  return held.open_all(call, states, fields.open)
end

return get
