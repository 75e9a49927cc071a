-- The option `fields`: reading parts of documents.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local report = require("mongo_occ.report")

local fields = {}

local MOST_PARTS = 180

---The server refuses a path beside one that leads into it.
local function of_list(paths, coll)
  local projection = { _id = 1, [coll.field] = 1 }
  for _, path in ipairs(paths) do
    if type(path) ~= "string" or ("." .. path .. "."):find("%.[.$]") then
      return failure.invalid(("fields: %s is not a field's path"):format(report.describe(path)))
    elseif select(2, path:gsub("%.", "")) >= MOST_PARTS then
      return failure.invalid("fields: a path has more parts than a document can have levels")
    end
    projection[path] = 1
  end
  for path in pairs(projection) do
    for dot in path:gmatch("()%.") do
      if projection[path:sub(1, dot - 1)] then
        projection[path] = nil
      end
    end
  end
  return projection
end

---Whether a value in a projection makes the server leave out the fields that are not named.
local function selects(value)
  if type(value) ~= "table" then
    return value ~= false and value ~= 0
  end
  local name, inner = next(value)
  if tostring(name):find("^%$") then
    return name ~= "$slice" and name ~= "$meta"
  end
  return selects(inner)
end

---The server always sends the whole `_id`: reads share commands, and `scan` pages, by it.
local function of_table(given, coll)
  -- Check the original for operators that came from data, since the copy would hide that.
  local _, message = core.encode_query({ fields = given })
  if message then
    return failure.invalid(message)
  end
  local projection, is_selection = {}, false
  for path, value in check.pairs(given) do
    if path ~= "_id" and not tostring(path):find("^_id%.") then
      projection[path], is_selection = value, is_selection or selects(value)
    elseif path ~= "_id" or (type(value) ~= "number" and type(value) ~= "boolean") then
      return failure.invalid("fields: _id can only be kept or left out; use aggregate")
    end
  end
  if is_selection or (next(projection) == nil and selects(given._id)) then
    projection[coll.field] = projection[coll.field] or 1
  end
  return projection
end

---@param call mongo_occ.Call
---@return table? projection Nil for whole documents.
---@return mongo_occ.Failure?
function fields.projection(call)
  local given = call.opts.fields
  local paths = check.as_list(given)
  if given then
    return (paths and of_list or of_table)(paths or given, call.coll)
  end
end

---The table for a state that a call has read. It is held only if it is the whole document.
---@param call mongo_occ.Call
---@param state mongo_occ.State
---@return table?, mongo_occ.Failure?
function fields.open(call, state)
  local coll, given = assert(call.coll), call.opts.fields
  if not given then
    return held.open(coll, state)
  end
  local doc, problem = held.decode(coll, state)
  if doc and not selects(given._id) then
    doc._id = nil
  end
  return doc and held.part(doc, "fields"), problem
end

return fields
