-- Which documents a scope has.
local db = require "spec.support.db"
local many = require "spec.many.support"
local occ = require "mongo_occ"
local support = require "spec.scopes.support"

local column = many.column

local FOLDING, INC = { locale = "en", strength = 1 }, { ["$inc"] = { n = 1 } }

-- Checks that reads by key, searches and writes all find just these of the documents.
local function has(t, scope, expected)
  local ids, found, updated = column(t:all(), "_id"), {}, {}
  for _, id in ipairs(ids) do
    found[#found + 1] = scope:get(id) and id or nil
    updated[#updated + 1] = scope:update(id, INC) and id or nil
  end
  assert.same(expected, found)
  assert.same(expected, updated)
  for _, opts in ipairs { {}, { fields = { "n" } } } do
    found = {}
    for _, doc in ipairs(assert(scope:get_many(ids, opts))) do
      found[#found + 1] = doc and doc._id or nil
    end
    assert.same(expected, found)
  end
  assert.same(expected, column(assert(scope:find(nil, { sort = { _id = 1 } })), "_id"))
  assert.equal(#expected, scope:count())
  assert.equal(#expected, scope:update_many(occ.ALL, INC))
end

local function put_tenants(t, list)
  for id, tenant in ipairs(list) do
    t:put { _id = id, tenant = tenant or nil, slug = "s", version = 1 }
  end
end

describe("a scope's value", function()
  it("matches no array that holds it, and null no missing field", function()
    local t = db.open()
    put_tenants(t, { "a", { "a" }, { "a", "b" }, occ.null, false, { occ.null }, 7, 7.0, "7" })
    has(t, t.coll:scoped("tenant", "a"), { 1 })
    has(t, t.coll:scoped("tenant", { "a" }), { 2 })
    has(t, t.coll:scoped("tenant", occ.null), { 4 })
    has(t, t.coll:scoped("tenant", 7), { 7, 8 })
    has(t, t.coll:scoped("tenant", false), {})
    local seven = t.coll:scoped("tenant", 7)
    has(t, t.coll:scoped("tenant", "7"), { 9 })
    has(t, t.coll:scoped("slug", 7), {})
    has(t, t.coll:scoped("slug", "t"):scoped("tenant", 7), {})
    has(t, seven, { 7, 8 })
  end)

  it("is never an operator, a pattern or a field's name", function()
    local t = db.open()
    put_tenants(t, { "a", "$slug", "s", occ.ordered("y", 2, "x", 1) })
    has(t, t.coll:scoped("tenant", { ["$ne"] = "" }), {})
    has(t, t.coll:scoped("tenant", occ.from_json('{"$gt":""}', { plain = true })), {})
    has(t, t.coll:scoped("tenant", occ.regex(".")), {})
    has(t, t.coll:scoped("tenant", "$slug"), { 2 })
    has(t, t.coll:scoped("tenant", { x = 1, y = 2 }), { 4 })
  end)

  it("is found at a dotted path through documents alone", function()
    local t = db.open()
    put_tenants(t, { { id = "a" }, { { id = "a" } }, { id = { "a" } }, "a" })
    t:put { _id = 5, ["tenant.id"] = "a", version = 1 }
    local mine = t.coll:scoped("tenant.id", "a")
    has(t, mine, { 1 })
    assert.same({ id = "a", name = "x" }, assert(mine:insert { tenant = { name = "x" } }).tenant)
    assert(mine:update(1, { ["$set"] = { tenant = { id = "a", name = "y" } } }))
    db.fails("invalid", mine:update(1, { ["$set"] = { tenant = { name = "y" } } }))
    db.fails("invalid", mine:insert { tenant = "a" })
  end)

  for _, owner in ipairs { "the library", "the server" } do
    it("ignores a collation that " .. owner .. " has for the collection", function()
      local t = db.open { collection = { collation = owner == "the library" and FOLDING or nil } }
      t:command(
        "create",
        t.name,
        "collation",
        owner == "the server" and FOLDING or { locale = "simple" }
      )
      put_tenants(t, { "A", "a", "\195\164" })
      local mine = t.coll:scoped("tenant", "a")
      has(t, mine, { 2 })
      local keys = { occ.where("slug", "S"), occ.where("slug", "s"), occ.where("slug", "t") }
      assert.same({ 2, 2, false }, column(assert(mine:get_many(keys)), "_id"))
      assert.equal(2, assert(mine:update(keys[1], INC))._id)
    end)
  end

  it("takes its declared type, or is invalid", function()
    local t, id = db.open { collection = { types = { tenant = "object_id" } } }, occ.object_id()
    put_tenants(t, { id, tostring(id) })
    local mine = t.coll:scoped("tenant", tostring(id))
    has(t, mine, { 1 })
    assert.equal(id, assert(mine:insert {}).tenant)
    assert.equal(id, assert(mine:insert { tenant = tostring(id) }).tenant)
    assert(mine:update(1, { ["$set"] = { tenant = tostring(id) } }))
    assert.matches("tenant", db.fails("invalid", t.coll:scoped("tenant", "junk")).message)
  end)

  it("may be a part of _id, to which nothing is added", function()
    local t = db.open()
    local mine = t.coll:scoped("_id.tenant", "a")
    assert(mine:modify({ n = 1, tenant = "a" }, function() end, { create = {} }))
    db.fails("invalid", mine:modify({ n = 1 }, function() end, { create = {} }))
    db.fails("not_found", t.coll:scoped("_id.tenant", "b"):get { n = 1, tenant = "a" })
    assert.equal(1, #t:all())
  end)

  it("raises if it is nil, and is invalid if it cannot be stored", function()
    local t = db.open()
    for message, call in pairs {
      ['"tenant" in scoped is nil'] = { "tenant", nil, n = 2 },
      ['"region" in scoped is nil'] = { "tenant", "a", "region", n = 3 },
      ["a path in scoped"] = { n = 0 },
      ["a path in scoped must"] = { { tenant = "a" }, n = 1 },
      ['"tenant" twice'] = { "tenant", "a", "tenant", "b", n = 4 },
      ["is not a field's path"] = { "$where", "true", n = 2 },
      ['"a..b" is not'] = { "a..b", 1, n = 2 },
      ["belongs to the library"] = { "version", 1, n = 2 },
    } do
      assert.error_matches(function()
        t.coll:scoped((table.unpack or unpack)(call, 1, call.n))
      end, message, 1, true)
    end
    db.fails("invalid", t.coll:scoped("tenant", "\255"))
  end)
end)

describe("scopes", function()
  it("nest, and an inner one never widens the outer", function()
    local t = support.open()
    local inner = t.mine:scoped("team", 1, "open", true)
    local made = assert(inner:insert { _id = 3 })
    assert.same({ _id = 3, tenant = "a", team = 1, open = true, version = 1 }, made)
    has(t, inner, { 3 })
    has(t, t.mine, { 1, 3 })
    has(t, t.mine:scoped("tenant", "a"), { 1, 3 })
    has(t, t.mine:scoped("tenant", "b"), {})
    db.fails("invalid", t.mine:scoped("tenant", "b"):insert {})
    db.fails("invalid", inner:update(3, { ["$set"] = { tenant = "b" } }))
  end)

  it("let an index on their fields serve a search", function()
    local t = support.open()
    assert(t.coll:create_index { tenant = 1 })
    assert.equal(1, t.mine:count())
    assert.equal(1, #assert(t.mine:find()))
    assert.equal(1, t.mine:delete_many(occ.ALL))
    local used = { { ["$indexStats"] = {} }, { ["$match"] = { name = "tenant_1" } } }
    assert.equal(3, assert(t.coll:aggregate(used))[1].accesses.ops)
  end)

  it("tell on_call of their calls, and not of their making", function()
    local names = {}
    local function on_call(event)
      names[#names + 1] = event.call .. " " .. event.collection
    end
    local t = support.open { client = { on_call = on_call } }
    db.fails("not_found", t.mine:get(2))
    assert.same({ "get " .. t.name }, names)
  end)

  it("leave nothing behind", function()
    local t = support.open()
    local function heap_after(first, last)
      for tenant = first, last do
        t.coll:scoped("tenant", "t" .. tenant)
      end
      collectgarbage()
      collectgarbage()
      return collectgarbage("count")
    end
    local early = heap_after(1, 20000)
    assert.is_true(heap_after(20001, 60000) - early < 1000)
  end)
end)

describe("a scope's pipeline", function()
  it("has no stage that reads past the scope, at any depth", function()
    local t = support.open()
    local graph = {
      from = t.name,
      startWith = "$slug",
      connectFromField = "slug",
      connectToField = "slug",
      as = "x",
    }
    for name, argument in pairs {
      ["$lookup"] = { from = t.name, pipeline = occ.array(), as = "x" },
      ["$graphLookup"] = graph,
      ["$unionWith"] = t.name,
      ["$collStats"] = { count = {} },
      ["$indexStats"] = {},
      ["$planCacheStats"] = {},
      ["$changeStream"] = {},
      ["$someLaterStage"] = {},
    } do
      local stage = { [name] = argument }
      local facet =
        { ["$facet"] = { a = { { ["$count"] = "n" } }, b = { { ["$limit"] = 1 }, stage } } }
      for _, pipeline in ipairs {
        { stage },
        { { ["$limit"] = 1 }, facet },
        { { ["$facet"] = { outer = { facet } } } },
        assert(occ.from_json(assert(occ.to_json { facet }))),
      } do
        assert.matches(name, db.fails("invalid", t.mine:aggregate(pipeline)).message, 1, true)
      end
    end
    local facets = { ["$facet"] = { all = { { ["$project"] = { _id = 1 } } } } }
    assert.same({ { all = { { _id = 1 } } } }, t.mine:aggregate { facets })
  end)

  it("may search by text or by distance", function()
    local t = support.open()
    local place = { type = "Point", coordinates = { 0, 0 } }
    assert(t.coll:update_many(occ.ALL, { ["$set"] = { at = place, title = "gig" } }))
    assert(t.coll:create_index { at = "2dsphere" })
    assert(t.coll:create_index { title = "text" })
    local text = { ["$text"] = { ["$search"] = "gig" } }
    for _, docs in ipairs {
      assert(t.mine:find(text)),
      assert(t.mine:aggregate { { ["$match"] = text } }),
      assert(t.mine:find { at = { ["$near"] = { ["$geometry"] = place } } }),
      assert(t.mine:aggregate { { ["$geoNear"] = { near = place, distanceField = "d" } } }),
      assert(t.mine:aggregate {
        { ["$geoNear"] = { near = place, distanceField = "d", query = { slug = "s" } } },
      }),
    } do
      assert.same({ 1 }, column(docs, "_id"))
    end
  end)
end)
