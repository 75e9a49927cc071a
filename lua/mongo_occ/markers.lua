-- Values that mean something to the library, and that no document can hold.

local check = require("mongo_occ.check")
local lasting = require("mongo_occ.lasting")

local markers = {}

---A metatable that the encoder refuses.
---@param name string
---@return table
local function kind(name)
  return lasting(name, {
    __mongo_occ_marker = true,
    __tostring = function()
      return name
    end,
  })
end

local unsendable = lasting("unsendable", function() end)

---Serializers such as Skynet's drop metatables, which would leave a plain table with another
---meaning. They refuse functions, so every marker holds one.
---@param meta table
---@param marker table
---@return table marker
local function mark(meta, marker)
  marker.send_with_occ_pack = unsendable
  return setmetatable(marker, meta)
end

---@param value any
---@return boolean
function markers.is(value)
  return type(value) == "table" and rawget(value, "send_with_occ_pack") == unsendable
end

---Returned by a function to delete its document.
markers.DELETE = lasting("DELETE", mark(kind("occ.DELETE"), {}))

---The version of a stored document that has none.
markers.UNVERSIONED = lasting("UNVERSIONED", mark(kind("occ.UNVERSIONED"), {}))

---The filter that matches every document.
markers.ALL = lasting("ALL", mark(kind("occ.ALL"), {}))

local Replacement = kind("occ.replace(...)")

---Returned by a function to put `doc` in the place of its document.
---@param doc table
---@return table
function markers.replace(doc)
  check.argument(doc, "table", "the replacement")
  return mark(Replacement, { doc = doc })
end

---@param value any
---@return table? doc The document, if the value came from `replace`.
function markers.replacement(value)
  return getmetatable(value) == Replacement and value.doc or nil
end

local Where = kind("occ.where(...)")

---@param ... any Paths and values in turn.
---@return table<string, any>
local function fields_in_turn(...)
  local given, fields = { ... }, {}
  for i = 1, select("#", ...), 2 do
    local path, value = given[i], given[i + 1]
    check.argument(path, "string", "a path in occ.where")
    if value == nil then
      check.misuse('the value of "%s" in occ.where is nil', path)
    elseif fields[path] ~= nil then
      check.misuse('occ.where has the path "%s" twice', path)
    end
    fields[path] = value
  end
  return fields
end

---A key on fields that are unique together.
---@param first table<string, any>|string The fields, or the first of paths and values in turn.
---@param ... any
---@return table
function markers.where(first, ...)
  if type(first) == "string" then
    return mark(Where, { fields = fields_in_turn(first, ...) })
  end
  check.argument(first, "table", "the argument of occ.where")
  local fields = {}
  for path, value in check.pairs(first) do
    fields[path] = value
  end
  if next(fields) == nil then
    check.misuse("occ.where needs at least one field")
  end
  return mark(Where, { fields = fields })
end

---@param key any
---@return table<string, any>? fields Nil unless the key came from `where`.
function markers.fields_of(key)
  return getmetatable(key) == Where and key.fields or nil
end

return markers
