-- Random documents and random edits, made both on Lua tables and on a model that knows, with no
-- help from the codec, which bytes must be stored.
--
-- A node is a leaf, { value = a bson value }, or a container with `children` and its live `table`.
-- A leaf with `number` instead gets its type at the next save, from what was saved in its place.
local bson = require "spec.codec.support.bson"
local values = require "mongo_occ.values"

local Model = {}
Model.__index = Model

local NUMBER_TYPES = { [0x01] = "double", [0x10] = "int32", [0x12] = "int64" }
local NAMES = { "a", "b", "hp", "Z", "é", "9", "10", "1a", "007", "a.b", "$x", "", "_id2" }

-- Park and Miller's generator gives the same numbers on every runtime.
function Model:random(limit)
  self.seed = self.seed * 16807 % 2147483647
  return self.seed % limit + 1
end

function Model:pick(list)
  return list[self:random(#list)]
end

-- No number comes twice: among equal numbers of different types, a move cannot be told from none.
function Model:unique()
  self.count = self.count + 1
  return self.count
end

function Model:stored_node(depth)
  local choice, n = self:random(depth > 3 and 7 or 11), self:unique()
  if choice > 7 then
    return self:stored_container(choice > 9, depth)
  end
  local leaves = { bson.int32(n), bson.int64(n), bson.double(n), bson.double(n + 0.5) }
  local timestamp = bson.raw(0x11, ("%016x"):format(n))
  leaves[5], leaves[6], leaves[7] = bson.string(("x"):rep(n % 90)), timestamp, bson.raw(10, "")
  return { value = leaves[choice] }
end

function Model:stored_container(is_array, depth)
  local node = { is_array = is_array, children = {}, order = {} }
  for i = 1, self:random(depth == 1 and 24 or 7) - 1 do
    local key = is_array and i or depth == 1 and "f" .. self:unique() or self:pick(NAMES)
    if not node.children[key] then
      node.children[key], node.order[#node.order + 1] = self:stored_node(depth + 1), key
    end
  end
  return node
end

local function number_value(number, saved)
  local type = saved and NUMBER_TYPES[saved.type]
  if number % 1 ~= 0 or type == "double" then
    return bson.double(number)
  end
  return (type == "int64" or number >= 2 ^ 31) and bson.int64(number) or bson.int32(number)
end

local function is_index(key)
  return key:match("^[1-9]%d*$") ~= nil
end

local function key_before(a, b)
  if a:match("^%d") and b:match("^%d") and is_index(a) ~= is_index(b) then
    return is_index(a)
  elseif is_index(a) and is_index(b) then
    return tonumber(a) < tonumber(b)
  end
  return a < b
end

-- The saved keys that remain, then the others, sorted.
local function keys_of(node)
  local keys, added = {}, {}
  for key in pairs(node.children) do
    added[#added + 1] = (node.is_array or not (node.saved or {})[key]) and key or nil
  end
  table.sort(added, not node.is_array and key_before or nil)
  for _, key in ipairs(node.is_array and {} or node.saved and node.order or {}) do
    keys[#keys + 1] = node.children[key] and key or nil
  end
  for _, key in ipairs(added) do
    keys[#keys + 1] = key
  end
  return keys
end

local function save(node, keep_order)
  node.order = keep_order and node.order or keys_of(node)
  local saved, list = {}, {}
  for _, key in ipairs(node.order) do
    local child = node.children[key]
    if child.number then
      child.value, child.number = number_value(child.number, (node.saved or {})[key]), nil
    end
    saved[key] = child.value or save(child, keep_order)
    list[#list + 1] = not node.is_array and key or nil
    list[#list + 1] = saved[key]
  end
  node.saved, node.moved, node.changed = saved, false, false
  return node.is_array and bson.array(list) or bson.doc(list)
end

-- A new document, and its bytes.
function Model:document()
  local root = self:stored_container(false, 1)
  self.roots[#self.roots + 1] = root
  return root, save(root, true).bytes
end

-- The bytes that saving the root must store.
function Model.save(_, root)
  return save(root).bytes
end

-- Ties the nodes to the tables that were decoded from their bytes.
function Model:attach(node, live)
  node.table = live
  for key, child in pairs(node.children) do
    if child.children then
      self:attach(child, live[key])
    end
  end
end

local function collect(node, list)
  list[#list + 1] = node
  for _, key in ipairs(keys_of(node)) do
    if node.children[key].children then
      collect(node.children[key], list)
    end
  end
  return list
end

function Model:container()
  return self:pick(collect(self:pick(self.roots), {}))
end

local function take(node, key)
  if node.is_array then
    node.moved = true
    return table.remove(node.children, key), table.remove(node.table, key)
  end
  local child, live = node.children[key], node.table[key]
  node.children[key], node.table[key] = nil, nil
  return child, live
end

-- A new table goes under a new key, since it would take the types of one that it replaced.
function Model:put(node, child, live)
  if node.is_array then
    local at = self:random(#node.children + 1)
    node.moved = true
    table.insert(node.children, at, child)
    table.insert(node.table, at, live)
  else
    local reuses = not child.children or child.saved
    local key = reuses and self:pick(NAMES) or self:pick { "", "k", "B" } .. self:unique()
    node.children[key], node.table[key] = child, live
  end
end

function Model:number()
  local number = self:unique() + self:pick { 0, 0, 0.25, 4294967296 }
  return { number = number }, number
end

function Model:typed()
  local n, choice = self:unique(), self:random(3)
  local value = ({ bson.int64(n), bson.double(n), bson.string("s" .. n) })[choice]
  return { value = value }, ({ values.int64(n), values.double(n), "s" .. n })[choice]
end

function Model:new_table(is_array)
  local node = { is_array = is_array, children = {}, table = is_array and values.array() or {} }
  for _ = 1, self:random(3) do
    self:put(node, self[is_array and "typed" or "number"](self))
  end
  return node, node.table
end

-- In an array, numbers either move or change between two saves: both at once would be ambiguous.
function Model:change(node, key)
  local saved = node.saved and node.saved[key]
  if not node.is_array or (not node.moved and saved and NUMBER_TYPES[saved.type]) then
    node.changed = node.is_array
    node.children[key], node.table[key] = self:number()
  end
end

function Model:move(node, key)
  local child, live = take(node, key)
  local target = child.children and self:container() or node.is_array and node
  if target and not target.changed then
    self:put(target, child, live)
  end
end

function Model:edit()
  local node, choice = self:container(), self:random(8)
  local keys = keys_of(node)
  local key = #keys > 0 and self:pick(keys)
  if key and (choice <= 2 or node.changed) then
    self:change(node, key)
  elseif key and choice <= 5 then
    self:move(node, key)
  elseif choice == 6 then
    self:put(node, self:new_table(self:random(2) == 1))
  else
    self:put(node, self[(node.is_array or choice == 7) and "typed" or "number"](self))
  end
end

return function(seed)
  return setmetatable({ seed = seed * 7919, count = 0, roots = {} }, Model)
end
