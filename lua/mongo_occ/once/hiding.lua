-- Refuses a write with a `once` key that may take its document out of the reach of its `where` key.
-- A repeat would not find the document, and might change or create another.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")

local hiding = {}

local function refusal()
  return failure.new(
    "invalid",
    "with once, a write must leave the fields of its where key alone, or a repeat could not find"
      .. " the document; name it by its _id (see CHANGELOG.md)"
  )
end

---@return string name, string rest The rest is empty after the last name.
local function split(path)
  return path:match("^([^.]*)%.?(.*)$")
end

local function is_index(name)
  return name:find("^%d+$") ~= nil
end

local function identity(value)
  local bytes = core.encode({ value = value })
  return bytes and core.identity(bytes) or value
end

---The set of the values that a query sees at a path, through any arrays.
local function values_at(value, path, set)
  local name, rest = split(path)
  local is_array = type(value) == "table" and core.is_array(value)
  if path == "" and value ~= nil then
    set[identity(value)] = true
  elseif type(value) == "table" then
    values_at(value[is_array and is_index(name) and tonumber(name) + 1 or name], rest, set)
  end
  for _, element in ipairs(is_array and value or {}) do
    values_at(element, path, set)
  end
  return set
end

---Only the server knows which value matched by a collation. So unless the key's very value is
---there afterwards, all must stay.
local function still_matches(wanted, before, after)
  if after[identity(wanted)] then
    return true
  end
  for value in pairs(before) do
    if not after[value] then
      return false
    end
  end
  return next(before) ~= nil or next(after) == nil
end

---For a change whose result is known.
---@param task mongo_occ.Task
---@param before mongo_occ.State
---@param after mongo_occ.State
---@return mongo_occ.Failure?
function hiding.refuse_edit(task, before, after)
  if core.key_finds(task.key, after) then
    return nil
  end
  local old, new = core.decode(before), core.decode(after)
  for path, wanted in pairs(core.decode(task.key) or {}) do
    if not still_matches(wanted, values_at(old, path, {}), values_at(new, path, {})) then
      return refusal()
    end
  end
end

---Whether a write to `path` may reach `key_path`, which need not name the indexes of its arrays.
local function overlap(path, key_path)
  if path == "" or key_path == "" then
    return true
  end
  local name, rest = split(path)
  local key_name, key_rest = split(key_path)
  local is_positional = name == "$" or name:find("^%$%[") ~= nil
  if name == key_name or is_positional and is_index(key_name) then
    return overlap(rest, key_rest)
  end
  return (is_positional or is_index(name) and not is_index(key_name)) and overlap(rest, key_path)
end

local function only_adds(operator, value, key_path)
  if operator == "$push" and type(value) == "table" then
    local shifts = (value["$position"] or value["$sort"]) and (key_path .. "."):find("%.%d+%.")
    return not (value["$slice"] or shifts)
  end
  return operator == "$push" or operator == "$addToSet" or operator == "$setOnInsert"
end

local function operators_keep(operators, key_path, wanted)
  for operator, fields in pairs(operators) do
    for path, value in pairs(type(fields) == "table" and fields or {}) do
      local keeps = operator == "$set" and path == key_path and value == wanted
        or only_adds(operator, value, key_path)
      local target = operator == "$rename" and type(value) == "string" and value or path
      if not keeps and (overlap(path, key_path) or overlap(target, key_path)) then
        return false
      end
    end
  end
  return true
end

---Whether it is a table of field names, rather than an expression or a list.
local function names_fields(value)
  local name = type(value) == "table" and next(value)
  return type(name) == "string" and name:sub(1, 1) ~= "$"
end

---A stage's fields by their dotted paths, however they were nested.
local function leaves(fields, prefix, found)
  for name, value in pairs(type(fields) == "table" and fields or {}) do
    if names_fields(value) then
      leaves(value, prefix .. name .. ".", found)
    else
      found[prefix .. name] = value
    end
  end
  return found
end

local function set_keeps(fields, key_path, wanted)
  local is_constant = type(wanted) ~= "string" or wanted:sub(1, 1) ~= "$"
  for path, value in pairs(leaves(fields, "", {})) do
    if overlap(path, key_path) and not (path == key_path and value == wanted and is_constant) then
      return false
    end
  end
  return true
end

local function unset_keeps(paths, key_path)
  for _, path in ipairs(type(paths) == "table" and paths or { paths }) do
    if overlap(tostring(path), key_path) then
      return false
    end
  end
  return true
end

local function project_keeps(fields, key_path)
  local excludes = false
  for path, value in pairs(leaves(fields, "", {})) do
    if overlap(path, key_path) then
      return (value == true or value == 1) and (key_path .. "."):sub(1, #path + 1) == path .. "."
    end
    excludes = excludes or path ~= "_id" and (value == false or value == 0)
  end
  return excludes
end

---A new root plainly keeps a field if it is the old root, merged with fields of other names.
local function root_keeps(root, key_path)
  local parts, keeps = type(root) == "table" and root["$mergeObjects"], false
  for _, part in ipairs(type(parts) == "table" and parts or { root }) do
    keeps = part == "$$ROOT" or keeps and names_fields(part) and part[split(key_path)] == nil
  end
  return keeps
end

local STAGE_KEEPS = {
  ["$set"] = set_keeps,
  ["$addFields"] = set_keeps,
  ["$unset"] = unset_keeps,
  ["$project"] = project_keeps,
  ["$replaceWith"] = root_keeps,
  ["$replaceRoot"] = function(argument, key_path)
    return root_keeps(type(argument) == "table" and argument.newRoot, key_path)
  end,
}

local function pipeline_keeps(change, key_path, wanted)
  for _, stage in ipairs(change.pipeline) do
    for name, argument in pairs(type(stage) == "table" and stage or {}) do
      -- No update takes another stage, and no stage can change `_id`.
      local keeps = split(key_path) ~= "_id" and STAGE_KEEPS[name]
      if keeps and not keeps(argument, key_path, wanted) then
        return false
      end
    end
  end
  return true
end

---For operators or a pipeline, whose result is not known beforehand.
---@param wanted mongo_occ.Change
---@param where table<string, any>
---@return mongo_occ.Failure?
function hiding.refuse_update(wanted, where)
  local change = assert(core.decode(wanted.change))
  local keeps = wanted.is_pipeline and pipeline_keeps or operators_keep
  for key_path, value in pairs(where) do
    if not keeps(change, key_path, value) then
      return refusal()
    end
  end
end

return hiding
