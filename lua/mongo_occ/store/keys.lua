-- Keys: an `_id` value, or fields that are unique together.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local markers = require("mongo_occ.markers")

---@class mongo_occ.Key
---@field fields string BSON: each path and its value.
---@field filter string BSON that compares them as values.
---@field where? table The fields, if the key is not an `_id`.

local keys = {}

local LONGEST_DESCRIPTION = 80

---@param given any What the caller passed.
---@return mongo_occ.Key?, mongo_occ.Failure?
function keys.parse(given)
  if given == nil then
    check.misuse("the key is nil; a constructor such as occ.object_id gives nil for bad text")
  end
  local where = markers.fields_of(given)
  local fields, message = core.encode(where or { _id = given })
  local filter
  if fields then
    filter, message = core.key_filter(fields)
  end
  if not filter then
    return failure.invalid(message)
  end
  return { fields = fields, filter = filter, where = where }
end

---The `_id` key of a stored document.
---@param state string
---@return mongo_occ.Key
function keys.of(state)
  local fields = core.id_key(state)
  return { fields = fields, filter = core.key_filter(fields) }
end

---Whether a document has the values of a key.
---@param key mongo_occ.Key
---@param state string
---@return boolean
function keys.finds(key, state)
  return core.key_finds(key.fields, state)
end

local function render(value, depth)
  if type(value) == "string" then
    local text = value:sub(1, LONGEST_DESCRIPTION)
    if #text < #value then
      text = text:gsub("[\192-\255][\128-\191]*$", "") .. "..."
    end
    -- Keys come from requests and messages go to logs, so nothing but text gets through.
    local unsafe = core.encode({ text = text }) and '[%c"\\]' or '[%c"\\\128-\255]'
    return '"'
      .. text:gsub(unsafe, function(character)
        return ("\\%03d"):format(character:byte())
      end)
      .. '"'
  elseif type(value) == "number" and value % 1 == 0 and not tostring(value):find("^%-?%d+$") then
    return ("%.17g"):format(value)
  elseif type(value) ~= "table" or markers.is(value) then
    return tostring(value):sub(1, LONGEST_DESCRIPTION)
  end
  local parts = {}
  for name, item in pairs(value) do
    if depth > 1 or #parts == 4 then
      parts[#parts + 1] = "..."
      break
    end
    parts[#parts + 1] = render(name, depth + 1) .. ": " .. render(item, depth + 1)
  end
  table.sort(parts)
  return "{" .. table.concat(parts, ", ") .. "}"
end

---A key as a message shows it.
---@param given any
---@return string
function keys.describe(given)
  local where = markers.fields_of(given)
  return where and "where " .. render(where, 0) or render(given, 0)
end

return keys
