-- The merge of docs/leases.md again, on trees, with no help from the library. Every rule here has a
-- path of two parts, and any field named "map" at the first two levels is in int_keys.
--
-- A node is a bson value. A container also has `keys` in order and `fields`; a number has `number`.
local bson = require "spec.codec.support.bson"

local model = {}

local DOUBLE, STRING, DOCUMENT, ARRAY, NULL, INT32, INT64 = 0x01, 0x02, 0x03, 0x04, 0x0A, 0x10, 0x12
local OWNED = { _id = true, version = true, _occ = true }
local NOTHING = { keys = {}, fields = {} }

local function unsigned(bytes, from, size)
  local number = 0
  for at = from + size - 1, from, -1 do
    number = number * 256 + bytes:byte(at)
  end
  return number
end

-- Of an integer that is far from the limits of its type.
local function signed(bytes)
  local number = unsigned(bytes, 1, 4)
  return number >= 2 ^ 31 and number - 2 ^ 32 or number
end

local function double(bytes)
  local top = unsigned(bytes, 7, 2)
  local fraction = 1 + (top % 16 * 2 ^ 48 + unsigned(bytes, 1, 6)) / 2 ^ 52
  return (top >= 0x8000 and -1 or 1) * fraction * 2 ^ (math.floor(top % 0x8000 / 16) - 1023)
end

-- An array's keys become "1" to "n".
function model.parse(bytes, type)
  local node = { type = type or DOCUMENT, bytes = bytes }
  if type == INT32 or type == INT64 or type == DOUBLE then
    node.number = type == DOUBLE and double(bytes) or signed(bytes)
  elseif node.type == DOCUMENT or type == ARRAY then
    node.keys, node.fields = {}, {}
    local at = 5
    while at < #bytes do
      local kind, start = bytes:byte(at), bytes:find("\0", at, true) + 1
      local key = type == ARRAY and tostring(#node.keys + 1) or bytes:sub(at + 1, start - 2)
      local size = ({ [DOUBLE] = 8, [NULL] = 0, [INT32] = 4, [INT64] = 8 })[kind]
        or unsigned(bytes, start, 4) + (kind == STRING and 4 or 0)
      node.keys[#node.keys + 1] = key
      node.fields[key], at = model.parse(bytes:sub(start, start + size - 1), kind), start + size
    end
  end
  return node
end

-- The same text for the same content, in whatever order.
local function content(node)
  if not (node and node.keys) then
    return node and ("%d:%s"):format(node.type, bson.hex(node.bytes)) or ""
  end
  local parts = {}
  for i, key in ipairs(node.keys) do
    parts[i] = key .. "=" .. content(node.fields[key])
  end
  table.sort(parts)
  return node.type .. "{" .. table.concat(parts, ",") .. "}"
end

local function has_fields(node, path)
  return node and (node.type == DOCUMENT or node.keys and #path <= 2 and path[#path] == "map")
end

local function fields_of(node)
  return node and node.keys and node or NOTHING
end

local function longer(path, key)
  local copy = {}
  for i, part in ipairs(path) do
    copy[i] = part
  end
  copy[#copy + 1] = key
  return copy
end

local function server_order(a, b)
  if a:find("^%d+$") and b:find("^%d+$") then
    return tonumber(a) < tonumber(b)
  end
  return a < b
end

-- The keys of the first node in its order, then the rest as the server would add them.
local function all_keys(first, ...)
  local keys, rest, seen = {}, {}, {}
  for i, node in ipairs { first, ... } do
    for _, key in ipairs(node.keys) do
      if not seen[key] then
        seen[key] = true
        table.insert(i == 1 and keys or rest, key)
      end
    end
  end
  table.sort(rest, server_order)
  for _, key in ipairs(rest) do
    keys[#keys + 1] = key
  end
  return keys
end

function model.differences(a, b, path, found)
  path, found = path or {}, found or {}
  if has_fields(a, path) and has_fields(b, path) then
    for _, key in ipairs(all_keys(a, b)) do
      if #path > 0 or not OWNED[key] then
        model.differences(a.fields[key], b.fields[key], longer(path, key), found)
      end
    end
  elseif content(a) ~= content(b) then
    found[#found + 1] = table.concat(path, ".")
  end
  table.sort(found)
  return found
end

-- Each rule returns whether it settled the path, and the value.
local settle = {}

function settle.mine(_, mine)
  return true, mine
end

function settle.theirs(_, _, theirs)
  return true, theirs
end

function settle.sum(base, mine, theirs)
  local sum, types = 0, {}
  for i = 1, 3 do
    local node = select(i, base, mine, theirs) or { type = INT32, number = 0 }
    if not node.number then
      return false
    end
    sum, types[node.type] = sum + (i == 1 and -1 or 1) * node.number, true
  end
  local real = sum == 0 and bson.raw(DOUBLE, ("00"):rep(8)) or bson.double(sum)
  return true, types[DOUBLE] and real or types[INT64] and bson.int64(sum) or bson.int32(sum)
end

function settle.max(_, mine, theirs)
  local a, b = mine or theirs, theirs or mine
  if not a then
    return true
  elseif a.type == STRING and b.type == STRING then
    return true, a.bytes:sub(5, -2) > b.bytes:sub(5, -2) and a or b
  end
  return a.number and b.number, a.number and b.number and a.number > b.number and a or b
end

-- No array has an element twice.
function settle.items(base, mine, theirs)
  local lists, sets = {}, {}
  for i = 1, 3 do
    local node = select(i, base, mine, theirs)
    local is_blank = not node or #node.bytes == 5 and node.keys or i == 1 and node.type == NULL
    if not is_blank and node.type ~= ARRAY then
      return false
    end
    lists[i], sets[i] = {}, {}
    for at, key in ipairs(fields_of(node).keys) do
      lists[i][at], sets[i][content(node.fields[key])] = node.fields[key], true
    end
  end
  for text in pairs(sets[1]) do
    if not sets[2][text] and not sets[3][text] then
      return false
    end
  end
  local before, added, result = {}, {}, {}
  for _, element in ipairs(lists[2]) do
    if not sets[1][content(element)] then
      added[#added + 1] = element
    elseif sets[3][content(element)] then
      before[content(element)], added = added, {}
    end
  end
  local function add(elements)
    for _, element in ipairs(elements) do
      result[#result + 1] = element
    end
  end
  for _, element in ipairs(lists[3]) do
    add(before[content(element)] or {})
    add { (sets[2][content(element)] or not sets[1][content(element)]) and element or nil }
  end
  add(added)
  return true, (#result > 0 or mine and theirs) and bson.array(result) or nil
end

local Merge = {}
Merge.__index = Merge

function Merge:rule(path)
  local rules, a, b = self.rules, path[1], path[2]
  return #path == 2 and (rules[a .. "." .. b] or rules[a .. ".*"] or rules["*." .. b])
end

function Merge:covers(node, path)
  if not node then
    return true
  end
  local covered = false
  for pattern in pairs(self.rules) do
    local first = pattern:match("^[^.]*")
    covered = covered
      or #path == 1 and has_fields(node, path) and (first == "*" or first == path[1])
  end
  for _, key in ipairs(fields_of(node).keys) do
    covered = covered and self:rule(longer(path, key))
  end
  return covered
end

-- A map that has just the elements of the stored array is saved as that array.
local function stored_array(map, stored)
  map = model.parse(map.bytes, map.type)
  local same = stored and stored.type == ARRAY and #stored.keys == #map.keys
  for key, field in pairs(same and map.fields or {}) do
    local element = stored.fields[key]
    same = same and element and element.type == field.type and element.bytes == field.bytes
  end
  return same and stored
end

function Merge:fields(base, mine, theirs, path)
  local list, b, m, t = {}, fields_of(base), fields_of(mine), fields_of(theirs)
  for _, key in ipairs(all_keys(t, m, b)) do
    local value = t.fields[key]
    if #path > 0 or not OWNED[key] then
      value = self:value(b.fields[key], m.fields[key], value, longer(path, key))
      value = value
          and value.type == DOCUMENT
          and key == "map"
          and #path < 2
          and stored_array(value, t.fields[key])
        or value
    end
    if value then
      list[#list + 1] = key
      list[#list + 1] = value
    end
  end
  return (#list > 0 or mine and theirs) and bson.doc(list) or nil
end

function Merge:value(base, mine, theirs, path)
  if content(mine) == content(base) then
    return base and theirs and base.bytes == theirs.bytes and base.type == theirs.type and mine
      or theirs
  elseif content(theirs) == content(base) then
    return mine
  end
  local rule, inside =
    self:rule(path), self:covers(base, path) and self:covers(mine or theirs, path)
  if mine and theirs then
    local was_blank = not base or base.type == NULL or base.keys and #base.keys == 0
    inside = has_fields(mine, path)
      and has_fields(theirs, path)
      and (was_blank or has_fields(base, path))
  end
  if inside and not rule then
    return self:fields(base, mine, theirs, path)
  end
  for _, name in ipairs { rule or "none", self.otherwise } do
    if settle[name] then
      local settled, value = settle[name](base, mine, theirs)
      if settled then
        return value
      end
    end
  end
  self.conflicts[table.concat(path, ".")] = true
end

function Merge:check_strict(base, theirs)
  for _, first in ipairs(all_keys(base, theirs)) do
    local a, b = fields_of(base.fields[first]), fields_of(theirs.fields[first])
    for _, key in ipairs(OWNED[first] and {} or all_keys(a, b)) do
      if
        self:rule { first, key } == "strict" and content(a.fields[key]) ~= content(b.fields[key])
      then
        self.conflicts[first .. "." .. key] = true
      end
    end
  end
end

-- The merged BSON less `_occ`, or nil and the paths that conflict.
function model.merge(base, mine, theirs, rules, otherwise)
  local merge = setmetatable({ rules = rules, otherwise = otherwise, conflicts = {} }, Merge)
  if not otherwise then
    merge:check_strict(base, theirs)
  end
  theirs.fields._occ = nil
  local merged, paths = merge:fields(base, mine, theirs, {}), {}
  for path in pairs(merge.conflicts) do
    paths[#paths + 1] = path
  end
  table.sort(paths)
  return #paths == 0 and merged.bytes or nil, paths
end

return model
