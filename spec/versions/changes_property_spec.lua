-- The default guard, on random documents: another program's change to what a save writes is always
-- a conflict, and nothing else is. OCC_SEED tries another seed.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local support = require "spec.many.support"

local DOCUMENTS, ROUNDS = 40, 24

local seed
local function random(limit)
  seed = seed * 16807 % 2147483647
  return seed % limit + 1
end

local function pick(list)
  return list[random(#list)]
end

local NAMES = { "a", "b", "0", "1", "9", "10", "é", "e", "$gt", "$ref", "a.b", "" }
local LEAVES = {
  0,
  1,
  1.5,
  0 / 0,
  math.huge,
  true,
  false,
  "ada",
  "$a",
  "",
  ("long "):rep(250),
  occ.null,
  occ.regex("a", "i"),
  occ.decimal("NaN"),
  occ.decimal("1.10"),
  occ.binary("\0\255"),
  occ.date_ms(1),
  occ.timestamp(1, 1),
}
for _, json in ipairs {
  '{ "$undefined": true }',
  '{ "$minKey": 1 }',
  '{ "$symbol": "ada" }',
  '{ "$code": "f", "$scope": { "a": 1 } }',
} do
  table.insert(LEAVES, assert(occ.from_json('{ "value": ' .. json .. " }")).value)
end

local function is_array(value)
  return occ.to_json(value):sub(1, 1) == "["
end

local function new_value(depth)
  local choice = random(depth > 8 and 1 or 4)
  if choice <= 2 then
    return pick(LEAVES)
  end
  local list, seen = {}, {}
  for _ = 1, random(5) - 1 do
    local name = pick(NAMES)
    if choice == 4 and not seen[name] then
      list[#list + 1] = name
    end
    if choice == 3 or not seen[name] then
      seen[name], list[#list + 1] = true, new_value(depth + random(2))
    end
  end
  return choice == 3 and occ.array(list) or occ.ordered((table.unpack or unpack)(list))
end

-- The keys that lead to a place in the document, where there may be nothing yet.
local function choose_path(doc)
  local path = { random(12) == 1 and pick(NAMES) or pick { "x", "y", "z", "new" } }
  local value = doc[path[1]]
  while type(value) == "table" and random(8) > 1 do
    local keys = {}
    for _, name in ipairs(NAMES) do
      keys[#keys + 1] = value[name] ~= nil and name or nil
    end
    local key = is_array(value) and random(#value + 1)
      or keys[1] and random(4) > 1 and pick(keys)
      or pick(NAMES)
    path[#path + 1], value = key, value[key]
  end
  return path
end

local function place_of(doc, path, length)
  for i = 1, length - 1 do
    doc = doc[path[i]]
  end
  return doc, path[length]
end

local function remove(parent, key)
  if type(key) == "number" then
    table.remove(parent, key)
  else
    parent[key] = nil
  end
end

local serial = 100
local function edit(doc, path)
  local parent, key = place_of(doc, path, #path)
  serial = serial + 1
  if parent[key] ~= nil and random(4) == 1 then
    remove(parent, key)
  else
    parent[key] = occ.array { serial, new_value(3) }
  end
end

-- A change at the path, or on the way to it, that a loose test would take for none.
local function tamper(doc, path)
  local parent, key = place_of(doc, path, random(3) == 1 and random(#path) or #path)
  local old = parent[key]
  if old == nil then
    parent[key] = pick { occ.null, occ.array {} }
  elseif type(old) == "string" and old ~= "" and random(2) == 1 then
    parent[key] = old:upper() ~= old and old:upper() or old:lower()
  elseif random(3) == 1 then
    remove(parent, key)
  else
    -- An array that keeps its length may still be added to.
    parent[key] = occ.array { old, type(old) == "table" and #old == 1 and old or nil }
  end
end

local function replace_all(t, docs)
  local updates = {}
  for i, doc in ipairs(docs) do
    local stage = { ["$replaceWith"] = { ["$literal"] = occ.decode(occ.encode(doc)) } }
    updates[i] = { q = { _id = doc._id }, u = { stage } }
  end
  if updates[1] then
    t:command("update", t.name, "updates", updates, "writeConcern", { w = "majority" })
  end
end

-- In a batch each write is an upsert, and alone it is not.
local function save_all(t, docs, in_batch)
  local kinds = {}
  local failure = in_batch and select(3, t.coll:save_many(docs))
  for i, doc in ipairs(docs) do
    local problem = failure and failure.items[i] or not in_batch and select(3, t.coll:save(doc))
    kinds[i] = not problem and "saved"
      or problem.kind == "conflict" and "conflict"
      or problem.message
  end
  return kinds
end

describe('the guard "changes"', function()
  it("conflicts if a written path was changed from outside, and only then", function()
    seed = tonumber(os.getenv("OCC_SEED") or 18)
    local t = db.open { random_start = true }
    t:command("create", t.name, "collation", { locale = "en", strength = 1 })
    local docs, ids, counts = {}, support.range(DOCUMENTS), { saved = 0, conflict = 0 }
    for id in ipairs(ids) do
      docs[id] = { _id = id, x = new_value(1), y = new_value(1), z = new_value(1) }
    end
    docs = assert(t.coll:insert_many(docs))

    for round = 1, ROUNDS do
      local copies, tampered, expected, stories = assert(t.coll:get_many(ids)), {}, {}, {}
      for id, doc in ipairs(docs) do
        local path = choose_path(doc)
        stories[id] = table.concat(path, " / ") .. " in " .. occ.to_json(doc)
        edit(doc, path)
        expected[id] = random(2) == 1 and "conflict" or "saved"
        if expected[id] == "conflict" then
          tamper(copies[id], path)
          tampered[#tampered + 1] = copies[id]
        end
      end
      replace_all(t, tampered)
      for id, kind in ipairs(save_all(t, docs, round % 6 > 0)) do
        -- Now and then an edit puts text in the place of a date, and nothing is sent.
        if not kind:find("to change its type") then
          assert.equal(expected[id], kind, stories[id])
          counts[kind] = counts[kind] + 1
        end
        if kind ~= "saved" then
          assert(t.coll:refresh(docs[id], { discard = true }))
        end
      end
    end
    assert.is_true(math.min(counts.saved, counts.conflict) > DOCUMENTS * ROUNDS / 3)
  end)
end)
