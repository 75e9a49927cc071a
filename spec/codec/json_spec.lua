local bson = require "spec.codec.support.bson"
local check = require "spec.codec.support.check"
local core = require "mongo_occ.core"
local values = require "mongo_occ.values"

local from_json, to_json = values.from_json, values.to_json
local HEX, PLAIN = "65a1b2c3d4e5f60718293a4b", { plain = true }

describe("Extended JSON", function()
  it("keeps order, types and empty containers", function()
    local text = '{ "z" : 2.0, "id" : { "$oid" : "' .. HEX .. '" }, "a" : [ 1, null ] }'
    local doc = assert(from_json(text))
    assert.is_true(doc.id == values.object_id(HEX))
    assert.equal(text, to_json(doc))
    local empty = from_json('{"a":[],"b":{}}')
    check.bytes({ "a", bson.array {}, "b", bson.doc {} }, values.encode(empty))
  end)

  it("is canonical on request", function()
    assert.matches('"$numberLong"', to_json({ n = values.int64(1) }, { canonical = true }), 1, true)
  end)

  it("reads dates as other languages write them", function()
    for _, date in ipairs {
      "T22:13:20.123Z",
      "T23:13:20.123+01:00",
      " 20:43:20.123456-01:30",
      "T23:13:20.123\\u002B01:00",
    } do
      local doc = assert(from_json('{"at": {"$date": "2023-11-14' .. date .. '"}}'))
      assert.equal(1700000000123, doc.at.ms)
    end
  end)

  it("reads past a byte order mark and blank lines", function()
    assert.same({ a = 1 }, from_json('\239\187\191\r\n{"a":\r\n1}\r\n\r\n'))
  end)

  it("takes int_keys", function()
    assert.same({ bag = { [7] = 1 } }, from_json('{"bag":{"7":1}}', { int_keys = { "bag" } }))
  end)

  it("may be 98 levels deep", function()
    assert.is_table(from_json(('{"a":'):rep(97) .. '{"b":1}' .. ("}"):rep(97)))
    check.invalid({ "98" }, from_json(('{"a":'):rep(98) .. '{"b":1}' .. ("}"):rep(98)))
    check.invalid({ "98" }, from_json('{"a":' .. ("["):rep(100000)))
  end)

  for text, cause in pairs {
    [""] = "empty",
    ["1"] = "object",
    ['{"a":1}\n{"a":2}'] = "line 2: more text",
    ['{"a":1'] = "ends",
    ['{"a":"x\\'] = "no end",
    ['{"a" 1}'] = "malformed",
    ["[1 2]"] = "malformed",
    ["[1}"] = "malformed",
    ['{\n"a":1,\n}'] = "line 2: JSON has no comma before",
    ['// note\n{"a":1}'] = "comments",
    ["{'a':1}"] = "double quotes",
    ['{"a":1,"a":2}'] = '"a" twice',
    ['{"a":"cut \\ud83d"}'] = "half of a character",
    ['{"a":"\\ude00 cut"}'] = "half of a character",
    ['{"a":18446744073709551617}'] = "64 bits",
    ['{"a":{"$oid":"zzzzzzzzzzzzzzzzzzzzzzzz"}}'] = "$oid",
    ['{"a":{"$numberDouble":"1,5"}}'] = "$numberDouble",
    ['{"a":{"$numberDecimal":"1,5"}}'] = "$numberDecimal",
    ['{"a":{"$date":"2023-02-29T00:00:00Z"}}'] = "day",
  } do
    it("refuses " .. ("%q"):format(text):gsub("\n", "n"), function()
      check.invalid({ cause }, from_json(text))
    end)
  end

  it("refuses text that is not UTF-8, both ways", function()
    check.invalid({ "UTF-8" }, from_json('{"a":"\233"}'))
    check.invalid({ "UTF-8" }, to_json(core.decode(bson.doc({ "a", "\233" }).bytes)))
  end)
end)

describe("a list at the top", function()
  it("is written and read in every form", function()
    local list = { { bag = { [7] = 1 } }, false, { values.object_id(HEX) } }
    local options = { int_keys = { "bag" } }
    assert.same(list, from_json(to_json(list, options), options))
    options.plain = true
    assert.equal('[{"bag":{"7":1}},false,["' .. HEX .. '"]]', to_json(list, options))
    assert.equal('[ { "$numberInt" : "1" } ]', to_json({ 1 }, { canonical = true }))
    assert.same({ values.object_id(HEX) }, from_json(' [{"$oid":"' .. HEX .. '"}]'))
  end)

  it("may be empty", function()
    assert.equal("[]", to_json(from_json("[]"), PLAIN))
    assert.equal("{}", to_json({}, PLAIN))
  end)

  it("may be larger than a document", function()
    local doc = { text = ("x"):rep(6 * 1024 * 1024) }
    assert.is_true(#to_json({ doc, doc, doc }, PLAIN) > 18 * 1024 * 1024)
  end)

  it("is refused by the path of a bad value", function()
    check.invalid({ '"[2].a"' }, to_json { {}, { a = print } })
    check.invalid({ "holes" }, to_json { 1, [3] = 1 })
  end)
end)

describe("plain JSON", function()
  it("has no NaN or Infinity", function()
    for _, number in ipairs { "NaN", "Infinity", "-Infinity" } do
      assert.equal("invalid", select(3, from_json('{"a":[' .. number .. "]}", PLAIN)).kind)
    end
  end)

  it("gives no meaning to $ keys, however they are spelled", function()
    local text = '{"a":{"$oid":"x"},"b":[{"\\u0024date":5}],"\127":"$x","\\u007f$":1}'
    local expected = { a = { ["$oid"] = "x" }, b = { { ["$date"] = 5 } } }
    expected["\127"], expected["\127$"] = "$x", 1
    assert.same(expected, from_json(text, PLAIN))
    assert.same(expected, from_json(to_json(expected, PLAIN), PLAIN))
  end)

  it("keeps the stored types when it is sent back", function()
    local price = bson.doc { "z", bson.double(2), "n", bson.int64(1) }
    local baseline = bson.doc({ "one", price, "all", bson.array { price } }).bytes
    local body = '{"all":[{"n":1,"z":2}],"one":{"n":5,"z":3},"new":{"z":[],"a":{}}}'
    local changed = bson.doc { "z", bson.double(3), "n", bson.int64(5) }
    local new = bson.doc { "z", bson.array {}, "a", bson.doc {} }
    local saved = core.encode(from_json(body, PLAIN), nil, baseline)
    check.bytes({ "one", changed, "all", bson.array { price }, "new", new }, saved)
  end)

  it("shows values as a web API does", function()
    local list = {
      values.object_id(HEX),
      values.date_ms(1700000000123),
      values.decimal("19.90"),
      values.int64("9007199254740993"),
      values.binary("\255\0ab"),
      0.1,
      'é"\\\n\0',
      values.null,
      values.array(),
    }
    local expected = '{"v":["65a1b2c3d4e5f60718293a4b","2023-11-14T22:13:20.123Z","19.90",'
      .. '9007199254740993,"/wBhYg==",0.1,"é\\"\\\\\\n\\u0000",null,[]]}'
    assert.equal(expected, to_json({ v = list }, PLAIN))
  end)

  it("refuses by its path a value that it cannot hold", function()
    check.invalid({ '"a[2].b"' }, to_json({ a = { 1, { b = math.huge } } }, PLAIN))
  end)

  it("raises on an unknown option", function()
    assert.error_matches(function()
      to_json({}, { pretty = true })
    end, "pretty")
  end)
end)
