-- Plain JSON and plain tables: what they make of values, and how the values come back.
local bson = require "spec.codec.support.bson"
local check = require "spec.codec.support.check"
local cjson = require "cjson"
local core = require "mongo_occ.core"
local occ = require "mongo_occ"
local values = require "mongo_occ.values"

local HEX, UUID = "65a1b2c3d4e5f60718293a4b", "73ffd264-44b3-4c69-90e8-e7d1dfc035d4"
local PLAIN, TIME, LATER = { plain = true }, "2023-11-14T22:13:20.123Z", "2024-01-01T00:00:00.000Z"
local id, time, later = values.object_id(HEX), values.date(TIME), values.date(LATER)

local function parse(text)
  return (assert(values.from_json(text, PLAIN)))
end

-- What a save of `doc` stores in the place of `stored`.
local function save(stored, doc)
  local bytes, message = core.encode(doc, nil, assert(values.encode(stored)))
  return bytes and core.decode(bytes), message
end

describe("a string from plain JSON", function()
  local typed = {
    id,
    time,
    values.date_ms(-1),
    values.date_ms(values.int64("-9223372036854775808")),
    values.date_ms(values.int64("9223372036854775807")),
    values.uuid(UUID),
    values.decimal("19.90"),
    values.decimal("NaN"),
    values.binary(""),
    values.binary("\255"),
    values.binary("\255\254", 2),
    values.binary("\255\254\253", 128),
    values.binary(("x"):rep(16), 3),
    values.timestamp(1700000000, 1),
  }

  it("is the value that it was written from, at any place", function()
    for _, value in ipairs(typed) do
      local stored = { v = value, sub = { v = value }, list = { value, { v = value }, { value } } }
      assert.same(stored, save(stored, parse(values.to_json(stored, PLAIN))))
    end
    local mixed = { list = typed }
    assert.same(mixed, save(mixed, parse(values.to_json(mixed, PLAIN))))
  end)

  it("takes the stored type when it has changed", function()
    local stored = { at = time, price = values.decimal("1"), icon = values.binary("", 128) }
    local saved = save(stored, parse('{"at":"2024-01-01T01:00+01:00","price":"2.50","icon":"_-8"}'))
    local icon = values.binary("\255\239", 128)
    assert.same({ at = later, price = values.decimal("2.50"), icon = icon }, saved)
  end)

  it("is invalid if it is no text of that type", function()
    for name, value in pairs {
      ["a date"] = time,
      ["an object id"] = id,
      ["a UUID"] = values.uuid(UUID),
      ["a decimal"] = values.decimal("1"),
      ["a binary"] = values.binary("x"),
    } do
      local saved, message = save({ a = { { b = value } } }, parse('{"a":[{"b":"soon?"}]}'))
      assert.is_nil(saved)
      assert.matches('field "a[1].b" replaces ' .. name, message, 1, true)
    end
  end)

  it("keeps its type when the elements of an array change, move or are added", function()
    local stored = { posts = { { at = time, text = "a" }, { at = later, text = "b" } } }
    local body = parse(values.to_json(stored, PLAIN))
    body.posts[1].text = "changed"
    table.insert(body.posts, 1, parse('{"at":"2024-01-01","text":"2024-01-01"}'))
    local posts = { { at = later, text = "2024-01-01" }, { at = time, text = "changed" } }
    posts[3] = stored.posts[2]
    assert.same({ posts = posts }, save(stored, body))
  end)

  it("is known by its text, else by its position, among elements of several types", function()
    local stored = { v = { time, "note", id, LATER } }
    local moved = ('{"v":["%s","%s","%s","note"]}'):format(LATER, HEX, TIME)
    assert.same({ v = { LATER, id, time, "note" } }, save(stored, parse(moved)))
    assert.same({ v = { later, "new" } }, save(stored, parse('{"v":["2024-01-01","new"]}')))
    assert.is_nil((save(stored, parse('{"v":["2024-01-01","new","no id"]}'))))
    local twins = { v = { HEX, id, HEX } }
    assert.same(twins, save(twins, parse(values.to_json(twins, PLAIN))))
  end)

  it("keeps the type through every later save of its table", function()
    local stored = assert(values.encode { n = 0, sub = { at = time }, list = { { at = time } } })
    local held = core.decode(stored)
    held.sub, held.list = parse('{"at":"2024-01-01"}'), parse('[{"at":"2024-01-01"}]')
    for n = 1, 3 do
      held.n = n
      stored = assert(core.encode(held, nil, stored))
      assert.same({ n = n, sub = { at = later }, list = { { at = later } } }, core.decode(stored))
      collectgarbage()
    end
  end)

  it("is still told from other strings after occ.pack", function()
    local stored =
      { at = time, list = { id }, seen = values.timestamp(7, 1), own = values.binary("x") }
    local body = parse(values.to_json(stored, PLAIN))
    body.own = "never"
    local saved = save(stored, occ.unpack(assert(occ.pack(body))))
    stored.own = "never"
    assert.same(stored, saved)
  end)

  it("stays text over anything else, and in a new field", function()
    local body = ('{"a":"%s","b":"%s","c":"%s"}'):format(TIME, TIME, TIME)
    assert.same(
      { a = TIME, b = TIME, c = TIME },
      save({ a = "", b = values.null, d = time }, parse(body))
    )
  end)

  it("is the only string that is taken for base64", function()
    assert.same({ icon = "AAAA" }, save({ icon = values.binary("x") }, { icon = "AAAA" }))
  end)
end)

describe("a merge patch", function()
  it("removes, merges and replaces in place", function()
    local doc = { a = 1, sub = { b = 1, c = 2 }, list = { 1, 2 }, none = { x = 1 }, n = 1 }
    local sub = doc.sub
    local patch = parse('{"a":null,"sub":{"b":null,"d":{}},"list":[3],"none":[],"n":{"x":null}}')
    assert.equal(doc, occ.merge_patch(doc, patch))
    assert.equal(sub, doc.sub)
    assert.equal('{"list":[3],"n":{},"none":[],"sub":{"c":2,"d":{}}}', values.to_json(doc, PLAIN))
  end)

  it("keeps the types of what it replaces, if it is from plain JSON", function()
    local patch = parse('{"sub":{"at":"2024-01-01"},"text":"2024-01-01"}')
    local expected = { sub = { at = later }, text = "2024-01-01" }
    assert.same(expected, occ.merge_patch({ sub = { at = time }, text = "" }, patch))
    assert.same({ at = "never" }, occ.merge_patch({ at = time }, { at = "never" }))
  end)

  it("merges maps with integer keys", function()
    local options = { int_keys = { "bag" }, plain = true }
    local doc = values.from_json('{"bag":{"1":5,"2":6}}', options)
    occ.merge_patch(doc, values.from_json('{"bag":{"1":7}}', options))
    assert.same({ bag = { 7, 6 } }, doc)
  end)

  it("changes nothing if it is invalid", function()
    local doc = { a = 1, sub = { at = time }, z = 1 }
    local patch = parse('{"a":2,"sub":{"at":"soon"},"z":2}')
    check.invalid({ '"sub.at" replaces a date' }, occ.merge_patch(doc, patch))
    check.invalid({ "list" }, occ.merge_patch(doc, parse("[]")))
    assert.same({ a = 1, sub = { at = time }, z = 1 }, doc)
  end)
end)

describe("to_plain", function()
  it("gives a copy that cjson takes, with the conversions of plain JSON", function()
    local doc = {
      _id = id,
      list = { time, values.decimal("19.90"), values.binary("\255"), values.uuid(UUID), false },
      sub = { n = values.int64(5), x = values.double(2), at = values.timestamp(7, 1) },
      none = values.null,
      bag = { [1001] = 3 },
    }
    local plain = assert(values.to_plain(doc, { int_keys = { "bag" } }))
    local json = values.to_json(doc, { int_keys = { "bag" }, plain = true })
    assert.same(cjson.decode(json), cjson.decode(cjson.encode(plain)))
    assert.equal(HEX, plain._id)
    assert.equal(id, doc._id)
  end)

  it("takes a list or a single value", function()
    assert.same({ { _id = HEX }, false }, values.to_plain { { _id = id }, false })
    assert.equal(TIME, values.to_plain(time))
    assert.is_false(values.to_plain(false))
  end)

  it("never rounds an int64", function()
    assert.equal("9007199254740993", tostring(values.to_plain(values.int64("9007199254740993"))))
  end)

  it("marks empty arrays for a cjson that can tell", function()
    local own, mark = cjson.empty_array_mt, cjson.empty_array_mt or {}
    cjson.empty_array_mt = mark
    local plain = values.to_plain { a = values.array(), b = {} }
    cjson.empty_array_mt = own
    assert.equal(mark, getmetatable(plain.a))
    assert.is_nil(getmetatable(plain.b))
    assert.equal('{"a":[],"b":{}}', values.to_json(plain, PLAIN))
  end)

  it("shows the first of a repeated key", function()
    local doc = core.decode(bson.doc({ "a", "first", "a", "second" }).bytes)
    assert.same({ a = "first" }, values.to_plain(doc))
  end)

  it("refuses by its path what plain JSON cannot hold", function()
    check.invalid({ '"[1].a"' }, values.to_plain { { a = values.regex("x") } })
    check.invalid({ "NaN" }, values.to_plain(0 / 0))
    check.invalid({ '"f"' }, values.to_plain { f = print })
  end)
end)
