-- Makes BSON of a table that may not be storable, by replacing each part that is not.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local report = require("mongo_occ.report")
local values = require("mongo_occ.values")

---@class mongo_occ.Salvage
---@field layout any
---@field room integer The bytes that are left.
---@field deadline number
---@field open table<table, true> The tables that contain the present value.
---@field replaced string[]

local salvage = {}

-- The result goes into another document, with the paths of what was replaced.
local ROOM, MOST_NAMED, LONGEST_PATH = 15 * 1024 * 1024, 100, 200
-- In seconds. Tables that share their parts can unfold without bound.
local LONGEST_WORK = 3
local DEEPEST, LONGEST_KEY = 50, 1000
-- What a field takes beside its key, at most, if its value is replaced.
local FIELD = 64

local function is_text(text)
  return core.encode({ [text] = true }) ~= nil
end

---A key as the name of a field.
local function name_of(key)
  local is_plain = type(key) == "string" and #key <= LONGEST_KEY and is_text(key)
  return is_plain and key or report.describe(key)
end

local function note(self, path)
  if #self.replaced < MOST_NAMED then
    local shown = path:sub(1, LONGEST_PATH)
    self.replaced[#self.replaced + 1] = is_text(shown) and shown or name_of(shown)
  end
end

local function replace(self, path, what)
  note(self, path)
  return ("(not stored: %s)"):format(what)
end

---The collection's layout goes by paths, so a value is tried inside the tables of its path.
---@param wrap fun(value: any): table
---@return string? bytes
local function encode_at(self, wrap, value)
  local ok, bytes = pcall(core.encode, wrap(value), self.layout)
  return ok and bytes or nil
end

local function unwrap(bytes, depth)
  local value = core.decode(bytes)
  for _ = 1, depth do
    value = select(2, next(value))
  end
  return value
end

---Returns a table's entries, and its length if it is an array, with holes or without.
local function entries_of(value)
  local entries, length = {}, 0
  for key, item in check.pairs(value) do
    entries[#entries + 1] = { key = key, item = item }
    local is_index = type(key) == "number" and key >= 1 and key % 1 == 0
    length = is_index and math.max(length, key) or math.huge
  end
  return entries, length <= 2 * #entries and length or nil
end

local copy

local function copy_table(self, value, wrap, path, depth)
  local is_read, entries, length = pcall(entries_of, value)
  if not is_read then
    return replace(self, path, "a table that raises an error")
  end
  local keys = {}
  for _, entry in ipairs(entries) do
    keys[entry.key] = values.null
  end
  local shape = encode_at(self, wrap, keys)
  if not shape then
    note(self, path)
  end
  local is_array = depth > 0 and length and (not shape or unwrap(shape, depth)[1] ~= nil)
  for _, entry in ipairs(entries) do
    local key = (is_array and 1) or (shape and entry.key) or name_of(entry.key)
    function entry.wrap(item)
      return wrap({ [key] = item })
    end
    local bytes = not is_array and encode_at(self, entry.wrap, entry.item)
    entry.order = is_array and entry.key or bytes and #bytes or math.huge
  end
  -- Where not all can be kept, a map keeps its small fields, and an array its first items.
  table.sort(entries, function(a, b)
    return a.order < b.order
  end)
  local result = {}
  for _, entry in ipairs(entries) do
    local name = name_of(entry.key)
    self.room = self.room - #name - FIELD
    if self.room < 0 then
      note(self, path)
      break
    end
    for i = #result + 1, is_array and entry.key - 1 or 0 do
      result[i] = values.null
    end
    while not is_array and result[name] ~= nil do
      name = name .. "_" -- It has both 1 and "1".
    end
    result[is_array and entry.key or name] =
      copy(self, entry.item, entry.wrap, depth == 0 and name or path .. "." .. name, depth + 1)
  end
  return result
end

---A value that can be encoded with no layout.
function copy(self, value, wrap, path, depth)
  local bytes = encode_at(self, wrap, value)
  if bytes and #bytes <= self.room then
    self.room = self.room - #bytes
    return unwrap(bytes, depth)
  elseif type(value) == "table" and (self.open[value] or depth > DEEPEST) then
    return replace(self, path, self.open[value] and "a cycle" or "nested too deeply")
  elseif type(value) == "table" and depth > 0 and core.now() > self.deadline then
    return replace(self, path, "too large")
  elseif type(value) == "table" then
    self.open[value] = true
    local result = copy_table(self, value, wrap, path, depth)
    self.open[value] = nil
    return result
  end
  local alone = core.encode({ value = value })
  local size = alone and #alone or type(value) == "string" and #value
  if not size or size > self.room then
    return replace(self, path, size and "too large" or "a " .. type(value))
  end
  self.room = self.room - size
  note(self, path)
  if alone then
    return value -- Its place is what is wrong with it.
  end
  return values.binary(value)
end

---@param doc table
---@param layout any
---@param room? integer In bytes, in place of 15 MiB.
---@return string bytes
---@return string[] replaced Sorted paths of the parts that could not be kept as they were.
function salvage.encode(doc, layout, room)
  local self = { layout = layout, room = room or ROOM, open = {}, replaced = core.array({}) }
  self.deadline = core.now() + LONGEST_WORK
  local kept = copy(self, doc, function(whole)
    return whole
  end, "", 0)
  table.sort(self.replaced)
  return type(kept) == "table" and core.encode(kept) or core.encode({}), self.replaced
end

return salvage
