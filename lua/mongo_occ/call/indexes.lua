-- Creates indexes, and checks for the one that `create` with a `where` key rests on.

local check = require("mongo_occ.check")
local command = require("mongo_occ.io.command")
local core = require("mongo_occ.core")
local encode_filter = require("mongo_occ.store.filter").encode
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")

local indexes = {}

local NAMESPACE_NOT_FOUND = 26
-- These say nothing about an earlier try.
local UNANSWERED = { unavailable = true, overloaded = true, closed = true }

---The name that every driver gives an index.
local function default_name(bytes)
  local parts, directions = {}, core.decode(bytes)
  for _, path in ipairs(core.field_names(bytes)) do
    parts[#parts + 1] = path .. "_" .. tostring(directions[path]):gsub("%.0$", "")
  end
  return table.concat(parts, "_")
end

---Making an index twice is harmless. The pool is not told so, since it would take a long build for
---a silent connection, and send copies.
---@return mongo_occ.Failure?
local function run_until_known(call, db, cmd)
  local doubt
  for attempt = 1, math.huge do
    local _, problem = command.run(call, db, cmd)
    local kind, delay = problem and problem.kind, core.default_backoff(attempt)
    doubt = kind == "unknown" and problem or doubt
    if kind ~= "unknown" or core.now() + delay >= call.deadline then
      return UNANSWERED[kind] and doubt or problem
    end
    host.sleep(call.client.host, delay)
  end
end

---@param call mongo_occ.Call
---@param fields table
---@return string? name, mongo_occ.Failure?
function indexes.create(call, fields)
  local coll = call.coll --[[@as mongo_occ.Collection]]
  if coll.scope then
    check.misuse("an index is for every tenant; create it on the collection that has no scope")
  end
  local bytes, problem = command.encode_ordered(fields, "the index's keys")
  if not bytes then
    return nil, problem
  end
  local index = { key = fields, name = default_name(bytes) }
  for name, value in pairs(call.opts) do
    if name ~= "timeout" then
      index[name] = value
    end
  end
  if index.partialFilterExpression then
    bytes, problem = encode_filter(coll, index.partialFilterExpression)
    if not bytes then
      return nil, problem
    end
    index.partialFilterExpression = core.decode(bytes)
  end
  local cmd = core.ordered("createIndexes", coll.name, "indexes", { index })
  problem = run_until_known(call, coll.db, cmd)
  return not problem and index.name or nil, problem
end

local function has_all(where, paths)
  for path in pairs(paths) do
    if where[path] == nil then
      return false
    end
  end
  return true
end

local function is_text(value)
  return type(value) == "string" or type(value) == "table"
end

---Whether any two values that are equal under the key's collation are equal for the index too.
local function compares_alike(index, where, collation)
  local has_text, its = false, index.collation or { locale = "simple" }
  for path in pairs(index.key) do
    has_text = has_text or is_text(where[path])
  end
  if not collation or collation.locale == "simple" or not has_text then
    return true
  end
  for name, value in pairs(collation) do
    if its[name] ~= value then
      return false
    end
  end
  return its.caseLevel == (collation.caseLevel or false)
    and its.strength <= (collation.strength or 3)
end

---The unique indexes on the key's fields: `true` for a whole one, the filter of a partial one. A
---partial index counts only if the key's own fields decide what it holds.
local function unique_indexes(call, coll, where)
  local reply, problem = command.run(call, coll.db, { listIndexes = coll.name })
  if problem and problem.code ~= NAMESPACE_NOT_FOUND then
    return nil, problem
  end
  local filters = {}
  for _, index in ipairs(reply and reply.cursor.firstBatch or {}) do
    local filter = index.partialFilterExpression
    local fits = has_all(where, index.key) and compares_alike(index, where, coll.defaults.collation)
    if (index.unique or index.name == "_id_") and fits and has_all(where, filter or {}) then
      if not filter then
        return true
      end
      filters[#filters + 1] = filter
    end
  end
  return filters[1] and { ["$or"] = filters } or false
end

---Only the server knows all of the query language.
local function would_hold(call, task, filter)
  local content = { ["$literal"] = { core.decode(task.create) } }
  local pipeline = { { ["$documents"] = content }, { ["$match"] = filter }, { ["$count"] = "n" } }
  local cmd = core.ordered("aggregate", 1, "pipeline", pipeline, "cursor", {})
  local reply, problem = command.run(call, task.coll.db, cmd, "ask")
  return reply and reply.cursor.firstBatch[1] ~= nil, problem
end

---The values that a task's document must have, and their paths in order. `true` stands in for a
---scope's values, because they are compared exactly, whatever the collation.
local function fixed_fields(task)
  local fields, names = {}, task.coll.scope and core.field_names(task.coll.scope) or {}
  for _, path in ipairs(names) do
    fields[path] = true
  end
  for _, path in ipairs(core.field_names(task.key)) do
    if not fields[path] then
      fields[path], names[#names + 1] = task.where[path], path
    end
  end
  return fields, names
end

---Without a unique index, racing creators would each make a document of their own.
---@param call mongo_occ.Call
---@param task mongo_occ.Task One with a `where` key and a document to create.
---@return mongo_occ.Failure?
function indexes.require_unique(call, task)
  local coll, where, names = task.coll, fixed_fields(task)
  local collation = coll.defaults.collation
  local paths, known = table.concat(names, ", "), coll.client.unique_keys
  local entry = coll.settings .. paths
  for _, path in ipairs(collation and names or {}) do
    entry = entry .. " " .. type(where[path])
  end
  local is_compound = core.field_names(task.key)[2]
  local has_exact_id = where._id ~= nil and not (collation and is_compound and is_text(where._id))
  ---@type boolean|table|nil, mongo_occ.Failure?
  local covered, problem = has_exact_id or known[entry], nil
  if not covered then
    covered, problem = unique_indexes(call, coll, where)
    known[entry] = covered or nil
  end
  local cure = "create needs a unique index on %s; make one with create_index(keys, { unique = true"
    .. (collation and ", collation = the collection's })" or " })")
  if type(covered) == "table" then
    covered, problem = would_hold(call, task, covered)
    cure = "create needs a unique index on %s, and the partial one does not hold this document"
    known[entry] = covered and known[entry] or nil
  end
  return problem or not covered and failure.new("invalid", cure:format(paths)) or nil
end

return indexes
