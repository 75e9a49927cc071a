local db = require "spec.support.db"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"

local ANY_CASE = { locale = "en", strength = 2 }

local function column(docs, name)
  local values = {}
  for i, doc in ipairs(docs) do
    values[i] = doc[name or "_id"]
  end
  return values
end

local function drain(iterator)
  local docs = {}
  for doc in iterator do
    docs[#docs + 1] = doc
  end
  return docs
end

local function sorted(list)
  table.sort(list)
  return list
end

local function players(collection)
  local t = db.open { collection = collection }
  t:put(
    { _id = 1, name = "Ada", realm = 1, bag = { gold = 5, gems = 1 }, version = 3 },
    { _id = 2, name = "bob", realm = 1, bag = { gold = 7, gems = 2 }, version = 1 },
    { _id = 3, name = "Cy", realm = 2, bag = { gold = 7, gems = 3 }, version = 1 }
  )
  return t
end

describe("fields", function()
  it("gives those paths, the _id and the version, on every read", function()
    local coll, opts = players().coll, { fields = { "bag.gold" } }
    local ada = { _id = 1, bag = { gold = 5 }, version = 3 }
    local bob = { _id = 2, bag = { gold = 7 }, version = 1 }
    local by_name = { occ.where("name", "bob"), occ.where("name", occ.null) }
    assert.same(ada, coll:get(1, opts))
    assert.same({ bob, false, ada }, coll:get_many({ 2, 9, 1 }, opts))
    assert.same({ bob, false }, coll:get_many(by_name, opts))
    assert.same({ ada, bob }, coll:find({ realm = 1 }, opts))
    assert.same({ ada, bob }, drain(coll:scan({ realm = 1 }, opts)))
  end)

  it("takes paths that overlap, and no paths", function()
    local coll = players().coll
    local doc = coll:get(1, { fields = { "bag.gold", "bag", "bag", "_id.x", "version" } })
    assert.same({ _id = 1, bag = { gold = 5, gems = 1 }, version = 3 }, doc)
    assert.same({ _id = 1, version = 3 }, coll:get(1, { fields = {} }))
  end)

  it("takes MongoDB's own projections", function()
    local coll = players().coll
    local function ada(projection)
      return assert(coll:get_many({ 1, 2 }, { fields = projection }))[1]
    end
    assert.same({ _id = 1, name = "Ada", version = 3 }, ada { name = true })
    assert.same({ _id = 1, name = "Ada", realm = 1, version = 3 }, ada { bag = 0 })
    assert.same({ gems = 1 }, ada({ bag = { gold = 0 } }).bag)
    assert.same({ _id = 1, version = 3 }, ada { _id = 1 })
    assert.same({ name = "Ada", version = 3 }, ada { _id = 0, name = 1 })
    assert.equal(3, #drain(coll:scan(nil, { fields = { _id = 0 } })))
  end)

  it("keeps the version beside an operator that holds a false or a zero", function()
    local t = db.open()
    t:put { _id = 1, version = 3, mail = { { read = true }, { read = false } } }
    local unread = t.coll:get(1, { fields = { mail = { ["$elemMatch"] = { read = false } } } })
    assert.same({ _id = 1, version = 3, mail = { { read = false } } }, unread)
    assert.equal(3, t.coll:get(1, { fields = { n = { ["$literal"] = 0 } } }).version)
  end)

  it("refuses a name that is not a path", function()
    local coll = players().coll
    for _, path in ipairs { "$where", "bag.$", "", "a..b", 7, { "name" } } do
      assert.matches(
        "not a field's path",
        db.fails("invalid", coll:get(1, { fields = { path } })).message
      )
    end
    db.fails("invalid", coll:find({}, { fields = { "a\0b" } }))
  end)

  it("gives a table that cannot be saved", function()
    local t = players()
    local part = t.coll:get(1, { fields = { "name" } })
    assert.error_matches(function()
      t.coll:save(part)
    end, "from fields or aggregate is not held")
    assert.equal(5, t:stored(1).bag.gold)
  end)

  it("does not share a command with a read of whole documents", function()
    local loop = require "spec.faults.support.loop"
    local t, tasks = players(), {}
    local coll = db.connect(t.uri, { host = loop.host, threads = 1 }):collection(t.name)
    for i = 1, 12 do
      tasks[i] = function()
        return coll:get(i % 3 + 1, { fields = i % 2 == 0 and { "name" } or nil })
      end
    end
    for i, results in ipairs(loop.run(tasks)) do
      assert.equal(i % 2 == 0, results[1].bag == nil)
    end
  end)
end)

describe("count, distinct and aggregate", function()
  for name, server in pairs {
    ["a replica set"] = "shared_replica_set",
    ["a standalone"] = "shared_standalone",
  } do
    it("read linearizably on " .. name, function()
      local t = db.open { server = servers[server](), collection = { linearizable = true } }
      assert.equal(0, t.coll:count())
      assert.same({}, t.coll:distinct("n"))
      assert.same({}, t.coll:aggregate {})
      assert(t.coll:insert { n = 4 })
      assert.equal(1, t.coll:count())
      assert.same({ 4 }, t.coll:distinct("n"))
      assert.equal(4, t.coll:aggregate({})[1].n)
    end)
  end

  it("count with skip and limit", function()
    local coll = players().coll
    assert.equal(2, coll:count { realm = 1 })
    assert.equal(1, coll:count(nil, { skip = 2 }))
    assert.equal(2, coll:count({}, { limit = 2, skip = 0 }))
    assert.equal(3, coll:count(occ.ALL, { limit = 0 }))
    assert.equal(0, coll:count { _id = { ["$in"] = {} } })
  end)

  it("list the values at a path", function()
    local coll = players().coll
    assert.same({ 5, 7 }, sorted(coll:distinct("bag.gold")))
    assert.same({ "Ada", "bob" }, sorted(coll:distinct("name", { realm = 1 })))
  end)

  it("run a pipeline, past its first batch", function()
    local coll = players().coll
    local group = { _id = "$realm", gold = { ["$sum"] = "$bag.gold" } }
    local totals = coll:aggregate { { ["$group"] = group }, { ["$sort"] = { _id = 1 } } }
    assert.same({ { _id = 1, gold = 12 }, { _id = 2, gold = 7 } }, totals)
    assert.error_matches(function()
      coll:save(totals[1])
    end, "not held")
    local function multiplied(times)
      local range = { n = { ["$range"] = { 0, times } } }
      return coll:aggregate { { ["$project"] = range }, { ["$unwind"] = "$n" } }
    end
    assert.equal(300, #multiplied(100))
    assert.matches("100,000", db.fails("invalid", multiplied(40000)).message)
  end)

  it("refuse the stages that write", function()
    local t = players()
    for _, stage in ipairs { "$out", "$merge" } do
      local pipeline = { { ["$set"] = { realm = 9 } }, { [stage] = t.name } }
      db.fails("invalid", t.coll:aggregate(pipeline))
      assert.error_matches(function()
        drain(t.client:cursor(occ.ordered("aggregate", t.name, "pipeline", pipeline, "cursor", {})))
      end, "without advancing the version")
    end
    assert.equal(1, t:stored(1).realm)
  end)

  it("keep integer keys", function()
    local t = db.open { collection = { int_keys = { "bag", "heroes.*.skills" } } }
    local bag, hero = { [1] = 5, [2] = 6 }, { skills = { [7] = 1 } }
    assert(t.coll:insert { _id = 1, bag = bag, heroes = { hero } })
    assert.equal(1, t.coll:count { bag = bag })
    assert.same({ bag }, t.coll:distinct("bag", { bag = bag }))
    assert.same({ hero }, t.coll:distinct("heroes"))
    assert.same({ hero.skills }, t.coll:distinct("heroes.skills"))
    assert.same(bag, t.coll:aggregate({ { ["$match"] = { bag = bag } } })[1].bag)
    assert.same({ [2] = 6 }, t.coll:get(1, { fields = { "bag.2" } }).bag)
    assert.same(bag, drain(t.coll:scan { bag = bag })[1].bag)
    assert.same(bag, t.client:cursor({ find = t.name }, { int_keys = { "bag" } })().bag)
  end)
end)

-- Each read by filter, as a function that gives how many documents it met.
local READS = {
  find = function(coll, filter, opts)
    return #assert(coll:find(filter, opts))
  end,
  scan = function(coll, filter, opts)
    return #drain(coll:scan(filter, opts))
  end,
  count = function(coll, filter, opts)
    return assert(coll:count(filter, opts))
  end,
  distinct = function(coll, filter, opts)
    return #assert(coll:distinct("_id", filter, opts))
  end,
  aggregate = function(coll, filter, opts)
    return #assert(coll:aggregate({ { ["$match"] = filter } }, opts))
  end,
}

for name, read in pairs(READS) do
  describe(name, function()
    it("takes an occ.where, whose values stay values", function()
      local coll = players().coll
      assert.equal(2, read(coll, occ.where("realm", 1)))
      assert.equal(3, read(coll, occ.ALL))
      assert.equal(0, read(coll, occ.where("name", { ["$ne"] = "" })))
      assert.equal(0, read(coll, occ.where("name", occ.regex("."))))
    end)

    it("takes a collation, or the collection's", function()
      local t = players { collation = ANY_CASE }
      assert.equal(0, read(t:rival(), { name = "ADA" }))
      assert.equal(1, read(t:rival(), { name = "ADA" }, { collation = ANY_CASE }))
      assert.equal(1, read(t.coll, { name = "ADA" }))
      assert.equal(0, read(t.coll, { name = "ADA" }, { collation = { locale = "simple" } }))
    end)

    it("takes a hint", function()
      local t = players()
      t:put { _id = 4 }
      assert(t.coll:create_index({ realm = 1 }, { sparse = true }))
      if name ~= "distinct" or t:major_version() >= 8 then
        assert.equal(3, read(t.coll, {}, { hint = { realm = 1 } }))
        assert.equal(3, read(t.coll, {}, { hint = "realm_1" }))
      end
      assert.error_matches(function()
        read(t.coll, {}, { hint = { a = 1, b = 1 } })
      end, "occ.ordered")
    end)
  end)
end

describe("a collection's collation", function()
  local ADA, BUMP = occ.where("name", "ADA"), { ["$inc"] = { realm = 1 } }

  it("holds for where keys, in reads and in writes", function()
    local coll = players({ collation = ANY_CASE }).coll
    assert.equal(1, coll:get(ADA)._id)
    assert.equal(1, coll:get(ADA, { fields = { "realm" } })._id)
    assert.same({ 1, 2 }, column(coll:get_many { ADA, occ.where("name", "bob") }))
    assert.equal(4, coll:update_if(ADA, 3, BUMP))
    assert.equal(4, coll:find_and_modify_if(ADA, 4, BUMP).version)
    assert.equal(6, coll:replace_if(ADA, 5, { name = "Ada" }))
    assert.equal(
      7,
      coll:modify(ADA, function(doc)
        doc.n = 1
      end, { from = coll:get(ADA) }).version
    )
    db.fails("conflict", coll:delete_if(ADA, 1))
    assert.is_true(coll:delete_if(ADA, 7))
  end)

  it("leaves _id keys exact", function()
    local t = db.open { collection = { collation = ANY_CASE } }
    t:put { _id = "ada", version = 1 }
    db.fails("not_found", t.coll:get("ADA"))
    db.fails("not_found", t.coll:get("ADA", { fields = {} }))
    db.fails("not_found", t.coll:update_if("ADA", 1, BUMP))
  end)

  it("makes create ask for a unique index that compares as it does", function()
    local t = db.open { collection = { collation = ANY_CASE } }
    local function create(coll, key)
      return coll:modify(key, function() end, { create = {} })
    end
    assert(t.coll:create_index({ name = 1 }, { unique = true }))
    assert(create(t.client:collection(t.name), occ.where("name", "bob")))
    assert(create(t.coll, occ.where("name", 7)))
    assert.matches("collation", db.fails("invalid", create(t.coll, ADA)).message)
    assert(t.coll:create_index({ name = 1 }, { unique = true, name = "any", collation = ANY_CASE }))
    assert.equal(create(t.coll, ADA)._id, create(t.coll, occ.where("name", "ada"))._id)
  end)

  it("does not make scan lose ids that it takes for equal", function()
    local t, docs = db.open { collection = { collation = ANY_CASE } }, {}
    for i = 1, 2100 do
      docs[i] = { _id = ("%04d%s"):format(i - i % 3, ({ "ab", "Ab", "AB" })[i % 3 + 1]), tag = "x" }
    end
    t:command("insert", t.name, "documents", docs)
    assert.same(column(t:all()), column(drain(t.coll:scan { tag = "X" })))
  end)
end)

describe("get, with a key from habit,", function()
  it("names what was probably meant", function()
    local t, id = db.open(), occ.object_id()
    t:put({ _id = id, name = "ada" }, { _id = occ.ordered("z", 1, "a", 2) })
    assert.matches("occ.where", db.fails("not_found", t.coll:get { name = "ada" }).message)
    assert.matches("occ.object_id", db.fails("not_found", t.coll:get(tostring(id))).message)
    assert.matches("occ.ordered", db.fails("not_found", t.coll:get { z = 1, a = 2 }).message)
    assert(t.coll:get(occ.ordered("z", 1, "a", 2)))
    assert.matches(
      "no such document$",
      db.fails("not_found", t.coll:get(occ.where("a", 1))).message
    )
  end)
end)
