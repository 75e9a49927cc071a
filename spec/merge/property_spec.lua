local bson = require "spec.codec.support.bson"
local model = require "spec.merge.model"
local new_codec_model = require "spec.codec.support.model"
local support = require "spec.merge.support"

local ARRAY = 0x04
local NAMES = { "a", "b", "n", "list", "map", "x.y", "$z", "" }
local NUMBERS = { "1", "2", "3", "10" }
local PATTERNS = { "a.*", "a.n", "b.*", "*.n", "*.list", "*.a", "map.*", "map.2" }
local RULES = { "sum", "sum", "max", "mine", "theirs", "items", "items", "strict" }

local dice -- Has random, pick and unique.

local function names_in(key, depth)
  return key == "map" and depth <= 2 and NUMBERS or NAMES
end

local function stored_number()
  local n = dice:unique()
  return dice:pick { bson.int32(n), bson.int64(n), bson.double(n), bson.double(n + 0.5) }
end

local function stored_element()
  local record = bson.doc { "n", stored_number(), "id", bson.int32(dice:unique()) }
  return dice:pick { stored_number(), bson.string("s" .. dice:unique()), record }
end

-- At the top level a number takes the type that is stored at each save, so none is put there.
local function stored_value(key, depth)
  local choice, list = dice:random(10), {}
  if (key == "map" or key == "list" and depth > 1) and choice <= (key == "map" and 4 or 9) then
    for i = 1, dice:random(5) - 1 do
      list[i] = stored_element()
    end
    return bson.array(list)
  elseif choice > ({ 1, 7, 9, 10 })[depth] and (key ~= "n" or depth == 1) then
    for _, name in ipairs(names_in(key, depth)) do
      if dice:random(2) == 1 then
        local at = 2 * dice:random(#list / 2 + 1) - 1
        table.insert(list, at, stored_value(name, depth + 1))
        table.insert(list, at, name)
      end
    end
    return bson.doc(list)
  elseif depth == 1 or choice == 1 then
    return dice:pick { bson.string("s" .. dice:unique()), bson.raw(0x0A, "") }
  end
  return stored_number()
end

-- Another writer's version of a node, which may also have another order of keys.
local function rewritten(node, key, depth, rate)
  local list = {}
  if not node.keys then
    return node
  elseif node.type == ARRAY then
    for _, name in ipairs(node.keys) do
      list[#list + 1] = dice:random(rate) == 1 and stored_element() or nil
      list[#list + 1] = dice:random(rate) > 1 and node.fields[name] or nil
    end
    list[#list + 1] = dice:random(3) == 1 and stored_element() or nil
    return bson.array(list)
  end
  local reverses = dice:random(6) == 1
  local function add(name, value)
    local at = reverses and 1 or #list + 1
    table.insert(list, at, value)
    table.insert(list, at, name)
  end
  for _, name in ipairs(node.keys) do
    local choice = dice:random(rate * 2)
    if choice > 1 then
      add(
        name,
        choice <= 3 and stored_value(name, depth + 1)
          or rewritten(node.fields[name], name, depth + 1, rate)
      )
    end
  end
  local name = dice:pick(names_in(key, depth))
  if not node.fields[name] and depth < 4 and dice:random(3) == 1 then
    add(name, stored_value(name, depth + 1))
  end
  return bson.doc(list)
end

local function new_value(key, depth)
  local n = dice:unique()
  if key == "list" and depth > 1 then
    return { n }
  elseif depth == 1 or dice:random(5) == 1 then
    local names = names_in(key, depth)
    return { [names == NUMBERS and tonumber(dice:pick(names)) or dice:pick(names)] = n }
  end
  return dice:pick { n, n, n + 0.5, "m" .. n }
end

local function edit(live, node, key, depth, rate)
  local names = names_in(key, depth)
  if node.type == ARRAY and names ~= NUMBERS then
    if #live > 0 and dice:random(3) == 1 then
      table.remove(live, dice:random(#live))
    end
    if dice:random(2) == 1 then
      table.insert(
        live,
        dice:random(#live + 1),
        dice:pick { dice:unique(), { id = dice:unique() } }
      )
    end
    return
  end
  for _, name in ipairs(names) do
    local at, child, choice = tonumber(name) or name, node.fields[name], dice:random(rate * 2)
    if choice <= (child and 3 or 1) then
      live[at] = choice ~= 2 and new_value(name, depth + 1) or nil
    elseif child and child.keys then
      edit(live[at], child, name, depth + 1, rate)
    end
  end
end

local function with_owned(document, version)
  local owned = bson.doc { "_id", "p", "version", bson.int32(version), "_occ", bson.int32(version) }
  local body = owned.bytes:sub(5, -2) .. document.bytes:sub(5)
  return bson.int32(#body + 4).bytes .. body
end

local function new_case()
  local list, rules, rate = {}, {}, dice:pick { 3, 6, 20 }
  for _, name in ipairs { "b", "a", "map", "x.y" } do
    list[#list + 1] = name
    list[#list + 1] = stored_value(name, 1)
  end
  for _ = 1, dice:random(7) - 1 do
    rules[dice:pick(PATTERNS)] = dice:pick(RULES)
  end
  local base, tables = model.parse(bson.doc(list).bytes), {}
  return {
    int_keys = { "map", "*.map" },
    rules = rules,
    otherwise = ({ "mine", "theirs" })[dice:random(4)],
    base = with_owned(base, 1),
    theirs = with_owned(rewritten(base, "", 0, rate), 2),
    mine = function(doc)
      edit(doc, base, "", 0, rate)
      for key, value in pairs(doc) do
        tables[key] = type(value) == "table" and value or nil
      end
    end,
  },
    tables
end

describe("random edits by both sides", function()
  it("merge in place to the model's bytes, or conflict at its paths", function()
    local seeds, merges = tonumber(os.getenv("OCC_MERGE_SEEDS")) or 300, 0
    for seed = 1, seeds do
      dice = new_codec_model(seed)
      local case, tables = new_case()
      local result, label = support.merge(case), "seed " .. seed
      local base, theirs = model.parse(case.base), model.parse(case.theirs)
      local bytes, paths =
        model.merge(base, model.parse(result.mine), theirs, case.rules, case.otherwise)
      assert.same(paths, result.problem and result.problem.paths or {}, label)
      if bytes then
        merges = merges + 1
        assert.equal(bson.hex(bytes), bson.hex(result.bytes), label)
        assert.same(model.differences(base, theirs), result.paths, label)
        for key, before in pairs(tables) do
          assert.is_true(type(result.doc[key]) ~= "table" or result.doc[key] == before, label)
        end
      end
    end
    assert.is_true(merges > seeds / 3 and merges < seeds * 0.9)
  end)
end)
