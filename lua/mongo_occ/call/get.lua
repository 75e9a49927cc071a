-- Reads by key.

local budget = require("mongo_occ.store.budget")
local conflict = require("mongo_occ.store.conflict")
local core = require("mongo_occ.core")
local fields = require("mongo_occ.store.fields")
local filter = require("mongo_occ.store.filter")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local new_task = require("mongo_occ.call.task").new
local read = require("mongo_occ.store.read")

local get = {}

---A task for a key, with what its read needs for the option `fields`.
---@param known? table<string, string> The options that it has made, for each kind of key.
---@return mongo_occ.Task
local function task_for(call, given, known)
  local task = new_task(call, call.coll, given)
  if task.problem or not call.opts.fields then
    return task
  end
  known = known or {}
  local where, projection = task.where, nil
  local is_id = not where or (where._id ~= nil and not core.field_names(task.key)[2])
  local kind = is_id and "id" or "where"
  task.options = known[kind]
  if not task.options then
    projection, task.problem = fields.projection(call)
  end
  if projection then
    task.options, task.problem = filter.options(call, { projection = projection }, is_id)
    known[kind] = task.options
  end
  return task
end

---@param call mongo_occ.Call
---@param given any The key.
---@return table?, mongo_occ.Failure?
function get.one(call, given)
  local task = task_for(call, given)
  if task.problem then
    return nil, task.problem
  end
  local state, problem = read.one(call, task)
  if state then
    return fields.open(call, state)
  end
  return nil, problem or conflict.with(call.coll, false)
end

---@param call mongo_occ.Call
---@param list any[] The keys.
---@return (table|false)[]? docs
---@return mongo_occ.Failure? problem
---@return mongo_occ.Task? culprit The one whose key the problem is about.
function get.many(call, list)
  local tasks, known, bytes = {}, {}, 0
  for i, given in ipairs(list) do
    local task = task_for(call, given, known)
    if task.problem then
      return nil, task.problem, task
    end
    tasks[i], bytes = task, bytes + #task.key + #(task.options or "")
    local too_much = budget.check(bytes, #list)
    if too_much then
      return nil, too_much
    end
    host.breathe(call.client.host)
  end
  local states, problem, culprit = read.many(call, tasks)
  if not states then
    return nil, problem, culprit
  end
  return held.open_all(call, states, fields.open)
end

return get
