-- What each type takes, and the option itself.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local support = require "spec.types.support"

local UUID = "123e4567-e89b-12d3-a456-426614174000"

describe("a declared type", function()
  local t

  setup(function()
    local types = {}
    for name in ("date object_id uuid decimal binary int64 double integer array"):gmatch("%S+") do
      types[name] = name
    end
    t = support.open { types = types }
  end)

  local function stores(name, given, expected)
    local doc = assert(t.coll:insert { [name] = given })
    local wanted = { _id = doc._id, [name] = expected, version = 1 }
    local stored = t:stored(doc._id)
    support.same(wanted, stored)
    support.same(stored, doc)
  end

  it("takes what converts exactly, and null", function()
    local big = "9007199254740993"
    for name, cases in pairs {
      object_id = { support.ID:upper(), occ.object_id(support.ID) },
      uuid = { UUID, occ.uuid(UUID), (UUID:gsub("-", "")), occ.uuid(UUID) },
      decimal = { "19.90", occ.decimal("19.90"), 19.9, occ.decimal("19.9"), 6, occ.decimal("6") },
      binary = { "/wA=", occ.binary("\255\0"), occ.binary("x", 5), occ.binary("x", 5) },
      int64 = {
        5,
        occ.int64(5),
        big,
        occ.int64(big),
        "-9223372036854775808",
        occ.int64("-9223372036854775808"),
      },
      integer = {
        "5",
        5,
        occ.double(5),
        5,
        "1200.0",
        1200,
        occ.decimal("1.2E+3"),
        1200,
        occ.double(9e15),
        occ.int64("9000000000000000"),
        occ.decimal("7.00"),
        7,
        big,
        occ.int64(big),
      },
      double = {
        2,
        occ.double(2),
        "0.1",
        0.1,
        "-1e-7",
        -1e-7,
        "0",
        occ.double(0),
        occ.decimal("2.50"),
        2.5,
      },
      array = { {}, occ.array(), { 1 }, { 1 } },
    } do
      for i = 1, #cases, 2 do
        stores(name, cases[i], cases[i + 1])
      end
      stores(name, occ.null, occ.null)
    end
  end)

  it("refuses the rest by its path, and not by its value", function()
    local before = #t:all()
    for name, cases in pairs {
      date = { "", true, {}, occ.object_id() },
      object_id = { support.ID .. "0", 5, occ.uuid() },
      uuid = { occ.binary(("x"):rep(16)), support.ID },
      decimal = { "1,50", "", " 1", 0 / 0, math.huge, "0." .. ("1"):rep(35) },
      binary = { "a b", 5 },
      int64 = { 1.5, "9223372036854775808", occ.double(2 ^ 60), "1e99999" },
      integer = { 1.5, "1.5", "007", "", "5 ", "0x10", "1e", false, 0 / 0, occ.decimal("NaN") },
      double = { "9007199254740993", occ.int64(2 ^ 53) + 1, "1e999", "1e-999", "nan", ".5" },
      array = { { a = 1 }, 5 },
    } do
      cases[#cases + 1] = "junk!"
      for _, given in ipairs(cases) do
        support.refuses(('field "%s" is declared'):format(name), t.coll:insert { [name] = given })
      end
    end
    support.refuses('with ".*"', t.coll:insert { object_id = { support.ID } })
    assert.equal(before, #t:all())
  end)

  it("takes no id that a spreadsheet has rounded", function()
    for _, name in ipairs { "int64", "integer" } do
      for _, text in ipairs { "1.23457E+18", "1.23457E+11", "12e3" } do
        support.refuses("a spreadsheet", t.coll:insert { [name] = text })
        support.refuses("a spreadsheet", t.coll:count { [name] = text })
      end
    end
  end)

  it("says what an amount's text may not have", function()
    support.refuses("no spaces, commas or units", t.coll:insert { decimal = "19,90" })
  end)

  it("takes no number that a JSON reader may have rounded", function()
    local long = { "1234567890123456.78", "0.123456789012345678", "59.699999999999996" }
    for _, number in ipairs(long) do
      local body = support.json(('{"decimal":%s}'):format(number))
      support.refuses("at most 15 digits", t.coll:insert(body))
      stores("decimal", number, occ.decimal(number))
    end
    support.refuses("is declared", t.coll:insert(support.json('{"int64":9007199254740993.0}')))
    stores("decimal", 1234567890123.45, occ.decimal("1234567890123.45"))
    stores("decimal", occ.double(2 ^ 53 - 1), occ.decimal("9007199254740991"))
  end)

  it("takes no decimal whose exponent would wrap around", function()
    local tiny = "0." .. ("0"):rep(17000) .. "1"
    for _, text in ipairs { "1e4294967297", "1E-4294967295", "1.5e-2147483647", "1e 5", tiny } do
      support.refuses('field "decimal" is declared', t.coll:insert { decimal = text })
      db.fails("invalid", occ.parse("decimal", text))
      db.fails("invalid", occ.from_json(('{"a":{"$numberDecimal":"%s"}}'):format(text)))
    end
    stores("decimal", "1e+000000000002", occ.decimal("1E+2"))
  end)

  it("takes NaN or Infinity as a decimal's text only in place of such a value", function()
    local id = assert(t.coll:insert { decimal = "5" })._id
    local function patch(text)
      return t.coll:modify(id, function(doc)
        occ.merge_patch(doc, support.json(('{"decimal":"%s"}'):format(text)))
      end)
    end
    for _, text in ipairs { "NaN", "Infinity", "-inf" } do
      support.refuses("a number such as", t.coll:insert { decimal = text })
      support.refuses("a number such as", t.coll:update(id, { ["$inc"] = { decimal = text } }))
      support.refuses("a number such as", patch(text))
    end
    assert.equal(1, t.coll:count { _id = id, decimal = { ["$lt"] = "Infinity" } })
    assert(t.coll:update(id, { ["$set"] = { decimal = occ.decimal("NaN") } }))
    assert(patch("NaN"))
    assert(t.coll:modify(id, function()
      return occ.replace(support.json('{"decimal":"NaN","n":1}'))
    end))
    support.same(occ.decimal("NaN"), t:stored(id).decimal)
  end)

  it("takes a date in each spelling that occ.date takes", function()
    for _, text in ipairs {
      "2024-01-31T00:00:00.000Z",
      "2024-01-31",
      "20240131",
      "2024-01-31t00:00z",
      "2024-01-31 01:00:00 +0100",
      "2024-01-30T19:00:00,0-05",
      "20240131T000000Z",
      "+002024-01-31",
    } do
      assert.equal(1706659200000, occ.date(text).ms)
      stores("date", text, occ.date(support.DAY))
    end
  end)

  it("names the cause where a date is ambiguous, as occ.parse does", function()
    for given, cause in pairs {
      ["01/02/2024"] = "the day cannot be told from the month",
      ["1.2.24"] = "the day cannot be told from the month",
      ["2024-01-31T10:00"] = "has no zone",
      ["2024-01-31 10:00:00.123"] = "has no zone",
      ["2024-01-31T10:00:00 01:00"] = "write + as %2B",
      ["2024-01-31\r"] = "white space",
      ["2024-02-30"] = "no such day",
      ["31 Jan 2024"] = "year-month-day",
      ["2024/01/31"] = "year-month-day",
      ["45322"] = "a number",
      ["1706659200"] = "seconds or milliseconds",
    } do
      support.refuses(cause, t.coll:insert { date = given })
      support.refuses(cause, occ.parse("date", given))
    end
    support.refuses("seconds or milliseconds", t.coll:insert { date = 1706659200 })
  end)
end)

describe("the option types", function()
  local t

  before_each(function()
    t = db.open()
  end)

  it("raises for a bad declaration", function()
    local many = {}
    for i = 1, 65 do
      many["f" .. i] = "date"
    end
    for types, words in pairs {
      [{ "at" }] = "maps paths to types",
      [{ at = "datetime" }] = 'one of "date"',
      [{ at = true }] = 'one of "date"',
      [{ [""] = "date" }] = "not a path",
      [{ ["a..b"] = "date" }] = "not a path",
      [{ ["a.$.b"] = "date" }] = "not a path",
      [{ ["a[].b"] = "date" }] = "not a path",
      [{ ["*_at"] = "date" }] = "not a path",
      [{ ["*"] = "date" }] = "name the fields",
      [{ version = "int64" }] = "belongs to the library",
      [{ ["_occ.at"] = "date" }] = "belongs to the library",
      [{ _id = "array" }] = "cannot be an array",
      [{ a = "date", ["a.b"] = "date" }] = "leads into",
      [{ bag = "array" }] = "int_keys",
      [many] = "at most 64",
      date = "must be a table",
    } do
      assert.error_matches(function()
        t:rival { types = types, int_keys = { "bag" } }
      end, words, 1, true)
    end
  end)

  it("lets a name win over *, which also stands for the keys of a map", function()
    local types = { ["prices.*"] = "decimal", ["prices.at"] = "date", ["bag.*"] = "int64" }
    local coll = t:rival { types = types, int_keys = { "bag" } }
    assert(coll:insert { _id = 1, prices = { eur = 2, at = support.DAY }, bag = { "3" } })
    local stored = t:stored(1)
    support.same({ eur = occ.decimal("2"), at = occ.date(support.DAY) }, stored.prices)
    support.same({ ["1"] = occ.int64(3) }, stored.bag)
  end)

  it("takes a path that leaves out the step into an array, as MongoDB does", function()
    local coll = t:rival { types = { ["tiers.price"] = "decimal" } }
    assert(coll:insert { _id = 1, tiers = { { price = "1" }, { price = "1" } } })
    assert(coll:update(1, { ["$push"] = { tiers = { price = "3" } } }))
    assert(coll:update(1, { ["$set"] = { ["tiers.1.price"] = "2" } }))
    for i, tier in ipairs(t:stored(1).tiers) do
      assert.equal(occ.decimal(tostring(i)), tier.price)
    end
    assert.equal(1, coll:count { tiers = { ["$elemMatch"] = { price = "3" } } })
  end)

  it("finds a boolean by its text, as a query string has it", function()
    local coll = t:rival { types = { paid = "boolean" } }
    assert(coll:insert_many { { _id = 1, paid = "true" }, { _id = 2, paid = false } })
    assert.equal(true, t:stored(1).paid)
    assert.equal(1, coll:get(occ.where("paid", "true"))._id)
    assert.equal(2, coll:find({ paid = "false" })[1]._id)
    assert.equal(2, coll:count { paid = { ["$exists"] = true, ["$in"] = { "true", false } } })
    assert.equal(false, coll:update(1, { ["$set"] = { paid = "false" } }).paid)
    assert.equal(true, coll:update(1, { { ["$set"] = { paid = { ["$toBool"] = 1 } } } }).paid)
    for _, given in ipairs { "", "junk", "true\0", "1", 0, {} } do
      support.refuses("true or false", coll:insert { paid = given })
      support.refuses("true or false", coll:count { paid = given })
    end
  end)

  it("gives no new document a null for its declared _id", function()
    local body, key = support.json('{"_id":null}'), occ.where("n", 1)
    assert(t.coll:create_index({ n = 1 }, { unique = true }))
    for _, name in ipairs { "object_id", "uuid" } do
      local coll = t:rival { types = { _id = name } }
      support.refuses("cannot be null", coll:insert(body))
      support.refuses("cannot be null", coll:modify(key, function() end, { create = body }))
      support.refuses(
        "cannot be null",
        coll:update(key, { ["$inc"] = { a = 1 } }, { create = body })
      )
    end
    assert.same({}, t:all())

    assert(t.coll:insert(body))
    local coll = t:rival { types = { _id = "object_id" } }
    local doc = assert(coll:get(occ.null))
    doc.n = 2
    assert(coll:save(doc))
    assert(coll:delete(occ.null))
  end)

  it("makes no object id for an _id that is declared something else", function()
    local coll = t:rival { types = { _id = "uuid" } }
    assert(coll:create_index({ n = 1 }, { unique = true }))
    support.refuses("give the document an _id", coll:insert {})
    support.refuses(
      "give the document an _id",
      coll:modify(occ.where("n", 1), function() end, { create = {} })
    )
    assert.same({}, t:all())
    assert.equal(occ.uuid(UUID), assert(coll:modify(UUID, function() end, { create = {} }))._id)
  end)
end)
