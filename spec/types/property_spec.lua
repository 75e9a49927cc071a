-- Text given to a collection with types does what typed values do in a collection without.
local db = require "spec.support.db"
local occ = require "mongo_occ"

local SEED, DOCUMENTS = tonumber(os.getenv("SEED")) or 20, 4

-- Park and Miller's generator, which is the same on every runtime.
local function generator(state)
  return function(count)
    state = state * 16807 % 2147483647
    return math.floor(state % count) + 1
  end
end

-- Each gives the nth value of its type: typed, and then the other ways to write it.
local VALUES = {
  date = function(n)
    local day = ("2024-02-0%d"):format(n)
    return occ.date(day), day, day .. "T01:00:00+01:00", (day:gsub("-", ""))
  end,
  object_id = function(n)
    local hex = ("ab"):rep(11) .. "c" .. n
    return occ.object_id(hex), hex, hex:upper()
  end,
  uuid = function(n)
    local digits = ("e" .. n):rep(16)
    return occ.uuid(digits), digits, tostring(occ.uuid(digits))
  end,
  decimal = function(n)
    return occ.decimal(n .. ".1"), n .. ".1", tonumber(n .. ".1")
  end,
  binary = function(n)
    local value = occ.binary(string.char(250, n))
    return value, (occ.to_plain(value))
  end,
  int64 = function(n)
    return occ.int64(n), n, tostring(n), occ.double(n)
  end,
  double = function(n)
    return occ.double(n), n, tostring(n), n .. ".0"
  end,
  integer = function(n)
    return n, tostring(n), occ.double(n), occ.decimal(tostring(n))
  end,
}

local function types_of(name)
  return {
    _id = name,
    one = name,
    ["sub.one"] = name,
    ["map.*"] = name,
    list = "array",
    ["list.*"] = name,
    ["rows.*.one"] = name,
    ["rows.*.list.*"] = name,
  }
end

-- In the rest, each call of `v` gives a random value.
local function row(v)
  return { one = v(), list = { v(), v() }, text = "1" }
end

local function content(v)
  return {
    one = v(),
    sub = { one = v() },
    map = { a = v() },
    list = { v(), v(), v() },
    rows = { row(v), row(v) },
  }
end

local function op(name, operand)
  return { [name] = operand }
end

local function updates(v, is_numeric)
  local all = {
    { op("$set", content(v)) },
    { op("$set", { ["sub.one"] = v(), ["map.b"] = v(), ["list.1"] = v(), ["rows.0"] = row(v) }) },
    { op("$set", { ["rows.$[].one"] = v(), ["rows.$[].list.$[]"] = v() }) },
    { op("$set", { ["list.$[x]"] = v() }), { { x = op("$lte", v()) } } },
    {
      op("$set", { ["rows.$[r].list.$[x]"] = v() }),
      { { ["r.one"] = op("$ne", v()) }, { x = v() } },
    },
    {
      op("$set", { ["rows.$[r].text"] = "2" }),
      { op("$or", { { ["r.list"] = v() }, { ["r.one"] = v() } }) },
    },
    { op("$min", { one = v(), ["rows.1.one"] = v() }) },
    { op("$max", { one = v(), ["map.c"] = v() }) },
    { op("$push", { list = v(), rows = row(v) }) },
    {
      op("$push", { list = { ["$each"] = { v(), v() }, ["$slice"] = -4 }, ["rows.0.list"] = v() }),
    },
    { op("$addToSet", { list = op("$each", { v(), v() }), ["rows.1.list"] = v() }) },
    { op("$pull", { list = v(), ["rows.0.list"] = op("$gt", v()) }) },
    { op("$pullAll", { list = { v(), v() } }) },
    { op("$pull", { rows = { one = op("$in", { v(), v() }) } }) },
    {
      { op("$set", { one = v(), sub = { one = op("$literal", v()) }, rows = { row(v), row(v) } }) },
    },
  }
  all[#all + 1] = is_numeric and { op("$inc", { one = v(), ["map.new"] = v() }) } or nil
  all[#all + 1] = is_numeric and { op("$mul", { ["rows.$[].one"] = v() }) } or nil
  return all
end

local function conditions(v)
  return {
    v(),
    op("$eq", v()),
    op("$ne", v()),
    { ["$gt"] = v(), ["$lte"] = v() },
    op("$lt", v()),
    op("$not", op("$gte", v())),
    op("$in", { v(), v() }),
    op("$nin", { v(), v() }),
    op("$all", { v() }),
  }
end

local PATHS =
  { "_id", "one", "sub.one", "map.a", "list", "list.0", "rows.one", "rows.1.one", "rows.list" }

local function filters(v)
  local all = {
    { list = { v(), v(), v() } },
    { sub = { one = v() } },
    { list = op("$elemMatch", op("$gte", v())) },
    { rows = op("$elemMatch", { one = v(), text = "1" }) },
    { rows = op("$all", { op("$elemMatch", op("$or", { { list = v() }, { one = v() } })) }) },
    op("$and", { op("$or", { { one = v() }, { list = v() } }), op("$nor", { { _id = v() } }) }),
    op("$expr", op("$gte", { "$one", v() })),
    op("$expr", op("$in", { v(), "$list" })),
    occ.where("one", v()),
  }
  for _, path in ipairs(PATHS) do
    for _, condition in ipairs(conditions(v)) do
      all[#all + 1] = { [path] = condition }
    end
  end
  return all
end

local function bytes(docs)
  return (assert(occ.to_json(docs, { canonical = true })))
end

-- Runs one seeded series of calls, and lists what each left or found.
local function play(t, name, as_text)
  local random, spelling, log = generator(SEED), generator(SEED + 1), {}
  local coll =
    t.client:collection(db.unique_name(), db.from_one { types = as_text and types_of(name) or nil })
  local function v(n)
    local ways = { VALUES[name](n or random(DOCUMENTS)) }
    return ways[as_text and 1 + spelling(#ways - 1) or 1]
  end
  for n = 1, DOCUMENTS do
    local doc = content(v)
    doc._id = v(n)
    log[#log + 1] = bytes(assert(coll:insert(doc)))
  end
  local facets = {}
  for i, filter in ipairs(filters(v)) do
    facets["filter" .. i] = { op("$match", filter), op("$project", { _id = 1 }) }
    if random(10) == 1 then
      log[#log + 1] = bytes(assert(coll:find(filter, { sort = { _id = 1 } })))
    end
  end
  log[#log + 1] = bytes(assert(coll:aggregate { op("$sort", { _id = 1 }), op("$facet", facets) }))
  log[#log + 1] = bytes(assert(coll:modify(v(), function(doc)
    doc.one, doc.map.z, doc.list = v(), v(), { v() }
    table.insert(doc.rows, 1, row(v))
  end)))
  assert(coll:modify(v(), function()
    return occ.replace(content(v))
  end))
  for _, update in ipairs(updates(v, name:find("^int") or name == "double" or name == "decimal")) do
    log[#log + 1] = bytes(assert(coll:update(v(), update[1], { array_filters = update[2] })))
  end
  log[#log + 1] = bytes(assert(coll:find(nil, { sort = { _id = 1 } })))
  return log
end

describe("text with types, and typed values without", function()
  for name in pairs(VALUES) do
    it("store the same bytes and find the same documents: " .. name, function()
      local t = db.open()
      local typed, text = play(t, name, false), play(t, name, true)
      for i, expected in ipairs(typed) do
        assert.equal(expected, text[i], ("seed %d, step %d"):format(SEED, i))
      end
    end)
  end
end)
