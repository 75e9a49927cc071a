-- JSON Merge Patch (RFC 7396), applied in place.

-- A success has no failure to return: see report.lua.
---@diagnostic disable: missing-return-value

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")

local merge_patch = {}

local MAX_DEPTH, MAX_SIZE = 180, 16 * 1024 * 1024
local OPEN = -1

---The fewest bytes that a table takes as BSON. Each table is entered once, however many places
---lead to it, so a patch that doubles at each level is refused before it is unfolded.
---@param value table
---@param sizes table<table, number>
---@param depth integer
---@return number? size, string? problem
local function measure(value, sizes, depth)
  if sizes[value] == OPEN then
    return nil, "the patch has a cycle: a table contains itself"
  elseif depth > MAX_DEPTH then
    return nil, "the patch is nested deeper than 180 levels; flatten the data"
  elseif sizes[value] then
    return sizes[value]
  end
  sizes[value] = OPEN
  local size = 5
  for key, item in pairs(value) do
    size = size + 2 + (type(key) == "string" and #key or 1)
    if type(item) == "table" then
      local inner, problem = measure(item, sizes, depth + 1)
      if not inner then
        return nil, problem
      end
      size = size + inner
    end
  end
  if size > MAX_SIZE then
    return nil, "the patch goes past the 16 MiB that a document may hold; split the data"
  end
  sizes[value] = size
  return size
end

local function is_object(value)
  if type(value) ~= "table" then
    return false
  end
  local is_array = core.is_array(value)
  return is_array == false or (is_array == nil and value[1] == nil)
end

---The key under which the target has a field. Only one side may have been read with `int_keys`.
local function key_in(target, key)
  if target[key] ~= nil then
    return key
  end
  local other
  if type(key) == "number" and key % 1 == 0 then
    other = ("%.0f"):format(key)
  elseif type(key) == "string" and (key == "0" or key:find("^%-?[1-9]%d*$")) then
    other = tonumber(key)
  end
  return other ~= nil and target[other] ~= nil and other or key
end

---Lists the assignments that a patch makes, each as a table, a key and a value.
---@return string? problem
---@return string? path Where it is. It is put together only then, since keys can be long.
---@return any field The patch's key that leads there.
local function plan(target, patch, steps)
  for name, value in pairs(patch) do
    local key = key_in(target, name)
    local old, problem, path = target[key], nil, nil
    if is_object(value) then
      local inner = is_object(old) and old or assert(core.from_json("{}"))
      problem, path = plan(inner, value, steps)
      value = inner
    elseif type(value) == "string" then
      value, problem = core.parse_like(old, value, patch)
    end
    if problem then
      return problem, tostring(key) .. (path and "." .. path or ""), name
    end
    steps[#steps + 1] = { target, key, value }
  end
end

---@return table? doc, string? problem, any field
local function apply(doc, patch)
  if not is_object(patch) then
    return nil, "a merge patch must be an object, not a list"
  elseif not is_object(doc) then
    return nil,
      "the target is a list, which a merge patch would replace; patch the table that holds it,"
        .. " as in occ.merge_patch(doc, { field = patch })"
  end
  local size, unfit = measure(patch, {}, 1)
  if not size then
    return nil, unfit
  end
  local steps = {}
  local problem, path, field = plan(doc, patch, steps)
  if problem then
    return nil, ('field "%s" replaces %s'):format(path, problem), field
  end
  for _, step in ipairs(steps) do
    if step[3] == core.null then
      step[3] = nil
    end
    step[1][step[2]] = step[3]
  end
  return doc
end

---Changes nothing if it fails. A later patch puts that right, if it has the field that was bad.
---Both must be objects; to patch a field that may hold something else, wrap the patch in its name.
---A lease's own saves go ahead after a failure.
---@param doc table
---@param patch table From `from_json`.
---@return table? doc, string?, mongo_occ.Failure
function merge_patch.apply(doc, patch)
  check.argument(doc, "table", "the document")
  check.argument(patch, "table", "the patch")
  local _, message, field = apply(doc, patch)
  local earlier = held.failed_edits[doc]
  if message then
    held.failed_edits[doc] = { message = "occ.merge_patch failed: " .. message, field = field }
    return failure.results(failure.new("invalid", message))
  elseif
    earlier
    and earlier.field ~= false
    and (earlier.field == nil or patch[earlier.field] ~= nil)
  then
    held.failed_edits[doc] = nil
  end
  return doc
end

return merge_patch
