-- What a new value or a whole new document keeps of the one that it replaces.
local cjson = require "cjson"
local db = require "spec.support.db"
local occ = require "mongo_occ"

local DAY, NEXT_DAY = "2024-01-31", "2024-02-01"

local function replacing(doc)
  return function()
    return occ.replace(doc)
  end
end

describe("a replacement", function()
  local t

  before_each(function()
    t = db.open()
    t:put {
      _id = 1,
      tenant = "a",
      owner = { name = "ada", age = 3 },
      tags = { "x", "y" },
      version = 1,
    }
  end)

  it("says that a replacement has another version than the stored one", function()
    local coll = db.open().coll
    local old = assert(coll:insert { n = 1 })
    assert(coll:update(old._id, { ["$inc"] = { n = 1 } }))
    local function put()
      return occ.replace { n = 5, version = old.version }
    end
    assert.matches("out of date", db.fails("invalid", coll:modify(old._id, put)).message)
  end)

  it("keeps the fields of its key, and leaves the caller's table alone", function()
    local key, body = occ.where("_id", 1, "tenant", "a"), { title = "new" }
    local expected = { _id = 1, tenant = "a", title = "new", version = 2 }
    assert.same(expected, assert(t.coll:modify(key, replacing(body))))
    assert.same(expected, t:stored(1))
    assert.is_false(select(2, assert(t.coll:modify(key, replacing(body)))).changed)
    assert.equal(3, assert(t.coll:replace_if(key, 2, { n = 1 })))
    assert.same({ _id = 1, tenant = "a", n = 1, version = 3 }, t:stored(1))
    assert.same({ title = "new" }, body)
  end)

  it("cannot be an empty list, which would wipe the document", function()
    local body, before = assert(occ.from_json("[]", { plain = true })), t:stored(1)
    local function in_place(doc)
      occ.replace(doc, body)
    end
    assert.matches("is an empty list", db.fails("invalid", t.coll:modify(1, in_place)).message)
    db.fails("invalid", t.coll:modify(1, replacing(body)))
    db.fails("invalid", t.coll:replace_if(1, 1, body))
    db.fails("invalid", t.coll:insert(body))
    assert.same({ before, 1 }, { t:stored(1), t.coll:count() })
  end)

  it("keeps them as they are stored, inside documents and arrays too", function()
    local key = occ.where("owner.name", "ada", "tags", "x")
    assert(t.coll:modify(key, replacing { owner = { age = 4 } }))
    assert.same({ name = "ada", age = 4 }, t:stored(1).owner)
    assert(t.coll:replace_if(key, 2, {}))
    assert.same(
      { _id = 1, owner = { name = "ada" }, tags = { "x", "y" }, version = 3 },
      t:stored(1)
    )
  end)

  it("may still change them", function()
    assert(t.coll:modify(occ.where("tenant", "a"), replacing { tenant = "b" }))
    assert.equal("b", t:stored(1).tenant)
  end)

  it("with create makes one document, however often it is repeated", function()
    assert(t.coll:create_index({ slug = 1 }, { unique = true }))
    for n = 1, 3 do
      assert(t.coll:modify(occ.where("slug", "s"), replacing { n = n }, { create = {} }))
    end
    assert.equal(2, #t:all())
    assert.equal(3, t:all({ slug = "s" })[1].n)
  end)

  it("raises for a table from fields, but not for one from aggregate", function()
    local part = assert(t.coll:get(1, { fields = { "tenant" } }))
    assert.error_matches(function()
      t.coll:replace_if(1, 1, part)
    end, "read with fields")
    assert.error_matches(function()
      occ.replace(assert(t.coll:find({}, { fields = { tags = 0 } }))[1])
    end, "read with fields")
    assert.equal(1, t:stored(1).version)
    local made = assert(t.coll:aggregate { { ["$project"] = { tenant = 1 } } })[1]
    assert(t.coll:replace_if(1, 1, made))
  end)
end)

describe("a string or number in the place of a typed value", function()
  local t, seen

  local function tier(price, day)
    return { price = occ.decimal(price), till = occ.date(day) }
  end

  before_each(function()
    t = db.open {
      collection = {
        validate = function(doc)
          seen = doc
        end,
      },
    }
    t:put {
      _id = 1,
      at = occ.date(DAY),
      by = occ.object_id(),
      token = occ.uuid(),
      price = occ.decimal("5"),
      inner = { at = occ.date(DAY) },
      tiers = { tier("1", DAY), tier("2", DAY) },
      version = 1,
    }
  end)

  local WRITES = {
    modify = function(edit)
      return t.coll:modify(1, edit)
    end,
    modify_many = function(edit)
      return assert(t.coll:modify_many({ 1 }, edit))[1]
    end,
    transact = function(edit)
      return assert(t.client:transact({ { t.coll, 1 } }, edit))[1]
    end,
    save = function(edit)
      local doc = assert(t.coll:get(1))
      edit(doc)
      return t.coll:save(doc)
    end,
    ["occ.replace"] = function(edit)
      local body = occ.to_plain(t:stored(1))
      edit(body)
      return t.coll:modify(1, replacing(body))
    end,
    replace_if = function(edit)
      local body = occ.to_plain(t:stored(1))
      edit(body)
      assert(t.coll:replace_if(1, 1, body))
      return t:stored(1)
    end,
  }

  local function is_everywhere(expected, returned)
    for name, doc in pairs { returned = returned, validated = seen, stored = t:stored(1) } do
      for field, value in pairs(expected) do
        local want, got = occ.to_json { value }, occ.to_json { doc[field] }
        assert.same(cjson.decode(want), cjson.decode(got), name .. " " .. field)
      end
    end
  end

  for name, write in pairs(WRITES) do
    it("takes its type in " .. name, function()
      local id, token = occ.object_id(), occ.uuid()
      local doc = assert(write(function(doc)
        doc.at, doc.by, doc.token, doc.price = NEXT_DAY, tostring(id), tostring(token), 19.9
        doc.inner.at, doc.tiers[2].price, doc.tiers[2].till = NEXT_DAY, 7, NEXT_DAY
      end))
      is_everywhere({
        at = occ.date(NEXT_DAY),
        by = id,
        token = token,
        price = occ.decimal("19.9"),
        inner = { at = occ.date(NEXT_DAY) },
        tiers = { tier("1", DAY), tier("7", NEXT_DAY) },
      }, doc)
    end)
  end

  for name, decode in pairs {
    cjson = cjson.decode,
    ["plain JSON"] = function(text)
      return assert(occ.from_json(text, { plain = true }))
    end,
  } do
    it("takes it throughout an array that a patch from " .. name .. " sets", function()
      local patch = decode [[{ "tiers": [{ "price": "3.50", "till": "2024-02-01" },
        { "price": 4.5, "till": "2024-01-31" }, { "price": 6, "till": "2024-02-01" }] }]]
      local doc = assert(t.coll:modify(1, function(doc)
        assert(occ.merge_patch(doc, patch))
      end))
      local tiers = { tier("3.50", NEXT_DAY), tier("4.5", DAY), tier("6", NEXT_DAY) }
      is_everywhere({ tiers = tiers }, doc)
    end)
  end

  it("is invalid where it cannot, and nothing is written", function()
    local cases = { at = "31/12/2024", by = "ada", token = "", price = 0 / 0 }
    for field, value in pairs(cases) do
      local failure = db.fails(
        "invalid",
        WRITES.save(function(doc)
          doc[field] = value
        end)
      )
      assert.matches('"' .. field .. '" replaces .*%$set', failure.message)
    end
    local failure = db.fails(
      "invalid",
      WRITES.modify(function(doc)
        doc.tiers[2] = { till = "soon" }
      end)
    )
    assert.matches('"tiers[2].till"', failure.message, 1, true)
    assert.equal(1, t:stored(1).version)
  end)

  it("is no change if it stands for the stored value", function()
    local doc, info = assert(WRITES.modify(function(doc)
      doc.at = DAY
    end))
    assert.same({ occ.date(DAY), false }, { doc.at, info.changed })
  end)

  it("follows an element that has moved", function()
    t:update(
      1,
      { ["$set"] = { list = { { n = 1 }, { n = 2 }, { till = occ.date(DAY) }, { n = 4 } } } }
    )
    local doc = assert(WRITES.modify(function(doc)
      table.remove(doc.list, 1)
      doc.list[2].till = NEXT_DAY
    end))
    is_everywhere({ list = { { n = 2 }, { till = occ.date(NEXT_DAY) }, { n = 4 } } }, doc)
  end)

  it("stays as it is where it replaces nothing", function()
    local id = occ.object_id()
    t:update(1, { ["$set"] = { log = { { by = occ.object_id() }, { by = id } } } })
    t:update(1, { ["$set"] = { mixed = { { v = occ.date(DAY), n = 1 }, { v = DAY, n = 2 } } } })
    local doc = assert(WRITES.modify(function(doc)
      table.remove(doc.log, 1)
      doc.log[2], doc.new, doc.at = { by = "system" }, DAY, occ.null
      doc.mixed = { doc.mixed[2], doc.mixed[1] }
      doc.mixed[1].n, doc.mixed[2].n = 3, 4
    end))
    is_everywhere({
      log = { { by = id }, { by = "system" } },
      mixed = { { v = DAY, n = 3 }, { v = occ.date(DAY), n = 4 } },
      new = DAY,
      at = occ.null,
    }, doc)
    assert.equal("ada", assert(t.coll:update(1, { ["$set"] = { by = "ada" } })).by)
  end)
end)
