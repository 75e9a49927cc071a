-- Creates indexes, and checks for the one that `create` with a `where` key rests on.

local command = require("mongo_occ.call.command")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")

local indexes = {}

local NAMESPACE_NOT_FOUND = 26

---The name that every driver gives an index.
local function default_name(bytes)
  local parts, directions = {}, core.decode(bytes)
  for _, path in ipairs(core.field_names(bytes)) do
    parts[#parts + 1] = path .. "_" .. tostring(directions[path]):gsub("%.0$", "")
  end
  return table.concat(parts, "_")
end

---@param coll mongo_occ.Collection
---@param fields table
---@param opts table
---@param deadline number
---@return string? name, mongo_occ.Failure?
function indexes.create(coll, fields, opts, deadline)
  local bytes, problem = command.encode_ordered(fields, "the index's keys")
  if not bytes then
    return nil, problem
  end
  local index = { key = fields, name = default_name(bytes) }
  for name, value in pairs(opts) do
    if name ~= "timeout" then
      index[name] = value
    end
  end
  local cmd = core.ordered("createIndexes", coll.name, "indexes", { index })
  problem = select(2, command.run(coll.client, coll.db, cmd, deadline))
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

---A partial index counts only if the key's own fields decide what it holds.
local function covers(where, index)
  return index.unique
    and has_all(where, index.key)
    and has_all(where, index.partialFilterExpression or {})
end

---Without a unique index, racing creators would each make a document of their own.
---@param coll mongo_occ.Collection
---@param key mongo_occ.Key
---@param deadline number
---@return mongo_occ.Failure?
function indexes.require_unique(coll, key, deadline)
  local paths = table.concat(core.field_names(key.fields), ", ")
  local known = coll.client.unique_keys
  if known[coll.place .. paths] then
    return nil
  end
  local reply, problem = command.run(coll.client, coll.db, { listIndexes = coll.name }, deadline)
  if problem and problem.code ~= NAMESPACE_NOT_FOUND then
    return problem
  end
  for _, index in ipairs(reply and reply.cursor.firstBatch or {}) do
    if covers(key.where, index) then
      known[coll.place .. paths] = true
      return nil
    end
  end
  local cure =
    "create needs a unique index on %s; make one with create_index(keys, { unique = true })"
  return failure.new("invalid", cure:format(paths))
end

return indexes
