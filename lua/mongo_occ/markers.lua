-- Values that mean something to the library, and that no document can hold.

local check = require("mongo_occ.check")
local lasting = require("mongo_occ.lasting")

local markers = {}

---A metatable that the encoder refuses as a value.
---@param name string
---@param as_filter? fun(marker: table): table The fields that it tests, where a filter may stand.
---@return table
local function kind(name, as_filter)
  return lasting(name, {
    __mongo_occ_marker = true,
    __mongo_occ_filter = as_filter,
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

local All = kind("occ.ALL", function()
  return {}
end)

---The filter that matches every document.
markers.ALL = lasting("ALL", mark(All, {}))

-- How many writes each coroutine has made for a function to return, so that none is lost unnoticed.
local counts = setmetatable({}, { __mode = "k" })

local function counted(marker)
  local thread = coroutine.running() or counts
  counts[thread] = (counts[thread] or 0) + 1
  return marker
end

local function collect(thread, earlier, ...)
  local count = counts[thread]
  counts[thread] = earlier
  return (count or 0) - (earlier or 0), ...
end

---Calls the user's function. Returns how many replacements and further writes it made, and then its
---results.
---@param fn function
---@return integer, any ...
function markers.watch(fn, ...)
  local thread = coroutine.running() or counts
  return collect(thread, counts[thread], fn(...))
end

local Replacement = kind("occ.replace(...)")

---Returned by a function to put `doc` in the place of its document.
---@param doc table
---@return table
function markers.replace(doc)
  check.argument(doc, "table", "the replacement")
  return counted(mark(Replacement, { doc = doc }))
end

---@param value any
---@return table? doc The document, if the value came from `replace`.
function markers.replacement(value)
  return getmetatable(value) == Replacement and value.doc or nil
end

local Further = kind("occ.insert(...) or occ.update(...)")

---Returned by a function of `transact`, to be written along with its documents.
---@param write table
---@return table
function markers.further(write)
  return counted(mark(Further, { write = write }))
end

---@param value any
---@return table? write Nil unless the value came from `further`.
function markers.further_of(value)
  return getmetatable(value) == Further and value.write or nil
end

local Where = kind("occ.where(...)", function(where)
  return where.fields
end)

---@param fields table<string, any> Paths and their values.
---@return table
function markers.where_fields(fields)
  return mark(Where, { fields = fields })
end

---A key on fields that are unique together, or a filter that tests only equality.
---To find out that it matches only one document, `update`, `delete` and the `*_if` calls read
---before they write, unless it has `_id`.
---@param ... any Paths and values in turn.
---@return table
function markers.where(...)
  if type((...)) == "table" then
    check.misuse(
      'a table cannot show a nil; in place of occ.where { a = 1 }, write occ.where("a", 1)'
    )
  end
  return markers.where_fields(check.fields("occ.where", ...))
end

---@param key any
---@return table<string, any>? fields Nil unless the key came from `where`.
function markers.fields_of(key)
  return getmetatable(key) == Where and key.fields or nil
end

return markers
