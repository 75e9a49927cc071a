-- A collection that has only some documents. It differs from the whole one only in its rules, from
-- which C builds every read and write, so no call has to know of scopes to keep to one.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")

---The metatable of a collection's scopes, which inherit all but their rules.
---@class mongo_occ.Scoping
---@field recent table<string, table<any, mongo_occ.Collection>> By their one path and its value.

local scope = {}

local WEAK_VALUES = { __mode = "v" }
local number_type = math.type or type

---@param whole mongo_occ.Collection
---@param class table What `getmetatable` is to give for its scopes.
---@return mongo_occ.Scoping
function scope.metatable(whole, class)
  local recent = setmetatable({}, WEAK_VALUES)
  return { __index = whole, __metatable = class, __name = class.__name, recent = recent }
end

---The part of a collection whose documents also have these values.
---@param coll mongo_occ.Collection
---@param fields? string The BSON of paths and values. Without it, all of the collection.
---@return mongo_occ.Collection
function scope.narrow(coll, fields)
  if not fields or fields == coll.scope then
    return coll
  end
  local rules, joined = coll.rules:scoped(fields)
  if not rules then
    check.misuse("%s", joined)
  end
  return setmetatable({ rules = rules, scope = joined, whole = coll.whole or coll }, coll.scoping)
end

local function make(coll, ...)
  local fields, message = core.encode(check.fields("scoped", ...))
  if fields then
    fields, message = core.convert(fields, coll.layout, "key")
  end
  return fields and scope.narrow(coll, fields), message
end

---Whether a value is safe as a key of the cache. A table can change, and Lua takes 7.0 for 7.
local function is_plain(value)
  return type(value) == "string"
    or type(value) == "number" and value % 1 == 0 and number_type(value) ~= "float"
end

---The same from the arguments of `coll:scoped`. Making a scope costs a tenth of a shared read, so a
---busy tenant's is used again until the collector takes it.
---@param coll mongo_occ.Collection
---@param ... any Paths and values in turn.
---@return mongo_occ.Collection?, string? message
function scope.of(coll, ...)
  local path, value = ...
  if coll.scope or select("#", ...) ~= 2 or type(path) ~= "string" or not is_plain(value) then
    return make(coll, ...)
  end
  local recent = coll.scoping.recent
  local by_value = recent[path] or setmetatable({}, WEAK_VALUES)
  local scoped, message = by_value[value], nil
  if not scoped then
    scoped, message = make(coll, path, value)
    recent[path], by_value[value] = by_value, scoped
  end
  return scoped, message
end

return scope
