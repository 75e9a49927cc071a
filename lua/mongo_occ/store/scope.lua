-- A collection that has only some documents. It differs from the whole one only in its rules, from
-- which C builds every read and write, so no call has to know of scopes to keep to one.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")

---The metatable of a collection's scopes, which inherit all but their rules.
---@class mongo_occ.Scoping
---@field recent table<string, table<any, mongo_occ.Collection>> By their one path and its value.
---@field count integer Of those.

local scope = {}

-- At most this many scopes are kept for another use, each with a value of at most these bytes.
local MOST_RECENT, LONGEST_VALUE = 1000, 256
local number_type = math.type or type

---@param whole mongo_occ.Collection
---@param class table What `getmetatable` is to give for its scopes.
---@return mongo_occ.Scoping
function scope.metatable(whole, class)
  return { __index = whole, __metatable = class, __name = class.__name, recent = {}, count = 0 }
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
  return type(value) == "string" and #value <= LONGEST_VALUE
    or type(value) == "number" and value % 1 == 0 and number_type(value) ~= "float"
end

---The same from the arguments of `coll:scoped`. Making a scope costs a tenth of a shared read, so a
---busy tenant's is used again.
---@param coll mongo_occ.Collection
---@param ... any Paths and values in turn.
---@return mongo_occ.Collection?, string? message
function scope.of(coll, ...)
  local path, value = ...
  if coll.scope or select("#", ...) ~= 2 or type(path) ~= "string" or not is_plain(value) then
    return make(coll, ...)
  end
  local kept = coll.scoping
  local scoped, message = kept.recent[path] and kept.recent[path][value], nil
  if not scoped then
    scoped, message = make(coll, path, value)
    if kept.count == MOST_RECENT then
      kept.recent, kept.count = {}, 0
    end
    kept.recent[path] = kept.recent[path] or {}
    kept.recent[path][value], kept.count = scoped, kept.count + 1
  end
  return scoped, message
end

return scope
