-- A caller's filter, and the options that go with it, as BSON.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local report = require("mongo_occ.report")

local filter = {}

---@param coll mongo_occ.Collection
---@param given any A table, an `occ.where`, or `occ.ALL` or nil for every document.
---@return string?, mongo_occ.Failure?
function filter.encode(coll, given)
  given = given == nil and {} or given
  check.argument(given, "table", "the filter")
  local bytes, message = core.encode_query(given, coll.layout, "filter")
  return bytes, not bytes and failure.new("invalid", "the filter: " .. message) or nil
end

---A request often names the field, so a bad one is bad data. The server would give only a code.
local function check_sort(sort)
  for path in check.pairs(sort) do
    local parts = type(path) == "string" and path ~= "$natural" and "." .. path .. "." or ""
    if parts:find("^%.%$") or parts:find("..", 1, true) then
      return failure.new(
        "invalid",
        ("the sort: %s is not a field's path"):format(report.describe(path))
      )
    end
  end
end

---The call's `sort`, `hint` and `collation`, which is the collection's unless it has its own.
---@param call mongo_occ.Call
---@param more? table Further options, under the server's names. It is added to.
---@param by_id? boolean For a read by `_id`, or in its order, which takes no collation.
---@return string?, mongo_occ.Failure?
function filter.options(call, more, by_id)
  local opts, all = call.opts, more or {}
  all.collation = not by_id and (opts.collation or call.defaults.collation) or nil
  for _, name in ipairs({ "sort", "hint" }) do
    all[name] = opts[name] or all[name]
    if type(all[name]) == "table" and not core.has_order(all[name]) then
      local cure = "the %s: the order of keys matters; use occ.ordered(k1, v1, k2, v2)"
      return failure.invalid(cure:format(name))
    end
  end
  local problem = all.sort and check_sort(all.sort)
  if problem then
    return nil, problem
  end
  local bytes, message = core.encode_query(all)
  if bytes and all.projection then
    bytes, message = core.convert(bytes, call.coll.layout, "options")
  end
  return bytes, not bytes and failure.new("invalid", "the options: " .. message) or nil
end

return filter
