-- Keys that share a command must each find what they would find alone.
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local new_model = require "spec.codec.support.model"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local ROUNDS = 40
local FOLDING = { locale = "en", strength = 1, numericOrdering = true }

-- A round draws from one family, so that its values meet.
local FAMILIES = {
  { "a", "A", "\195\164", "b", "B", "01", "1" },
  { 1, occ.double(1), occ.int64(1), occ.decimal("1.0"), 2, 0.5, occ.decimal("0.5"), 0, -0.0 },
  { occ.int64("9007199254740993"), occ.double(2 ^ 53), 0 / 0, occ.decimal("NaN"), "1", 1 },
  { occ.null, false, "", "a", 0 },
  { { b = 1 }, { b = occ.double(1) }, { b = "a" }, { b = "A" }, { b = occ.null }, "a", 1 },
}
local SHAPES =
  { { "a" }, { "a" }, { "a.b" }, { "a.0" }, { "a.0.b" }, { "a.b.1" }, { "a", "c" }, { "a.b", "c" } }

-- A value that has `leaf` where the rest of the path leads, or nearly so.
local function nest(model, parts, from, family, oddity)
  local value = model:pick(family)
  if parts[from] then
    value = { [parts[from]] = nest(model, parts, from + 1, family, oddity) }
  end
  local twist = model:random(oddity)
  if twist == 1 then
    return { value, nest(model, parts, from, family, oddity * 2) }
  elseif twist == 2 then
    return { { value } }
  elseif twist == 3 and parts[from] then
    return { nest(model, parts, from + 1, family, oddity), model:pick(family) }
  end
  return twist == 4 and model:pick { occ.array(), {}, occ.null } or value
end

local function new_document(model, id, paths, family, oddity)
  local doc = { _id = id }
  for _, path in ipairs(paths) do
    local parts = {}
    for part in path:gmatch("[^.]+") do
      parts[#parts + 1] = part
    end
    if model:random(oddity) > 1 then
      doc[parts[1]] = nest(model, parts, 2, family, oddity)
    end
    if parts[2] and model:random(3) == 1 then
      doc[path] = model:pick(family)
    end
  end
  return doc
end

local function new_key(model, paths, family)
  local function value()
    return model:random(12) == 1 and { model:pick(family) } or model:pick(family)
  end
  return paths[2] and occ.where(paths[1], value(), paths[2], value())
    or occ.where(paths[1], value())
end

local function outcome(doc, _, failure)
  return doc and occ.to_json(doc, { canonical = true }) or failure and failure.kind or "not_found"
end

-- Replaces the documents. A unique index refuses some of them, as it would in real use.
local function refill(t, docs)
  t:command("delete", t.name, "deletes", { { q = {}, limit = 0 } })
  assert(t.client:command(occ.ordered("insert", t.name, "documents", docs, "ordered", false)))
end

-- A batch fails as a whole, with the first key that would fail alone. That key is then left out.
local function assert_batch_agrees(coll, keys, alone, opts, label)
  local docs, message, failure = coll:get_many(keys, opts)
  for i, key in ipairs(keys) do
    if alone[i] == "invalid" then
      assert.is_true(failure ~= nil and rawequal(failure.key, key), label .. ": key " .. i)
      table.remove(keys, i)
      table.remove(alone, i)
      return assert_batch_agrees(coll, keys, alone, opts, label)
    end
  end
  assert(docs, message)
  for i = 1, #keys do
    assert.equal(alone[i], outcome(docs[i]), label .. ": key " .. i)
  end
end

local function open(create, collection)
  local t = db.open {
    server = servers.shared_standalone(),
    uri = { w = 1 },
    client = { host = loop.host },
    collection = collection,
  }
  assert(t.client:command(occ.ordered("create", t.name, "collation", create)))
  return t
end

describe("keys that share a command", function()
  for name, case in pairs {
    ["with no collation"] = {},
    ["under the collection's own collation"] = { create = FOLDING },
    ["under the option collation"] = { collection = { collation = FOLDING } },
  } do
    it("find by where what get finds, " .. name, function()
      local t, seen = open(case.create, case.collection), {}
      for seed = 1, ROUNDS do
        local model, docs, keys, alone = new_model(seed), {}, {}, {}
        local paths, family = model:pick(SHAPES), model:pick(FAMILIES)
        local oddity = model:pick { 6, 20, 1000 }
        for id = 1, 1 + model:random(3) do
          docs[id] = new_document(model, id, paths, family, oddity)
        end
        refill(t, docs)
        if seed == ROUNDS / 2 then
          t:command("createIndexes", t.name, "indexes", { { key = { a = 1 }, name = "a" } })
        end
        for i = 1, 8 do
          keys[i] = new_key(model, paths, family)
          alone[i] = outcome(t.coll:get(keys[i]))
          seen[alone[i]:match("^[%l_]+") or "found"] = true
        end
        assert_batch_agrees(t.coll, keys, alone, nil, "seed " .. seed)
      end
      assert.same({ found = true, not_found = true, invalid = true }, seen)
    end)

    it("find by _id what get finds, in a batch and side by side, " .. name, function()
      local t = open(case.create, case.collection)
      for seed = 1, ROUNDS / 4 do
        local model, docs, keys, alone, tasks = new_model(seed), {}, {}, {}, {}
        local family, opts = FAMILIES[seed % #FAMILIES + 1], model:pick { {}, { fields = { "n" } } }
        for i = 1, 4 do
          docs[i] = { _id = model:pick(family), n = i }
        end
        refill(t, docs)
        for i = 1, 12 do
          keys[i] = model:pick(family)
          alone[i] = outcome(t.coll:get(keys[i], opts))
          tasks[i] = function()
            return outcome(t.coll:get(keys[i], opts))
          end
        end
        assert.same(alone, support.column(loop.run(tasks), 1), "seed " .. seed)
        assert_batch_agrees(t.coll, keys, alone, opts, "seed " .. seed)
      end
    end)
  end

  it("do not take a field with a dot in its name for a path", function()
    local t = db.open()
    t:put(
      { _id = 1, n = 0, logins = { { email = "a" } } },
      { _id = 2, n = 0, logins = { { email = "e" } }, ["logins.email"] = "a" }
    )
    local keys = { occ.where("logins.email", "a"), occ.where("logins.email", "e") }
    assert.same({ 1, 2 }, support.column(assert(t.coll:get_many(keys)), "_id"))
    assert(t.coll:modify_many(keys, support.increment))
    assert.same({ 1, 1 }, support.column(t:all(), "n"))
  end)

  it("are refused where a collation makes two of them one", function()
    local t = open(FOLDING)
    t:put({ _id = 1, name = "ada" }, { _id = 2, name = "ADA" })
    local keys = { occ.where("name", "ada"), occ.where("name", "ADA") }
    assert.matches("unique index", db.fails("invalid", t.coll:modify_many(keys, error)).message)
  end)

  it("still take one command where each plainly has its own document", function()
    local t = db.open { proxy = true, collection = { collation = FOLDING } }
    t:put({ _id = 1, at = { name = "ada" } }, { _id = 2, at = { name = "bob" } })
    local keys = { occ.where("at.name", "bob"), occ.where("at.name", "ada") }
    assert.same({ 2, 1 }, support.column(assert(t.coll:get_many(keys)), "_id"))
    assert.equal(1, #t.proxy:take_names())
  end)
end)
