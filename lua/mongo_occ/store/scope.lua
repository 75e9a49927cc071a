-- A collection that has only some documents. It differs from the whole one only in its rules, from
-- which C builds every read and write, so no call has to know of scopes to keep to one.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")

local scope = {}

---The BSON of the arguments of `coll:scoped`.
---@param coll mongo_occ.Collection
---@param fields table<string, any> Paths and their values.
---@return string? bson, string? message
function scope.encode(coll, fields)
  local bytes, message = core.encode(fields)
  if not bytes then
    return nil, message
  end
  return core.convert(bytes, coll.layout, "key")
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

return scope
