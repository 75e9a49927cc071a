local bson = require "spec.codec.support.bson"
local check = require "spec.codec.support.check"
local values = require "mongo_occ.values"

local HEX, UUID = "65a1b2c3d4e5f60718293a4b", "73ffd264-44b3-4c69-90e8-e7d1dfc035d4"
local int64 = values.int64

describe("a value", function()
  for name, case in pairs {
    object_id = { values.object_id(HEX:upper()), bson.raw(7, HEX), HEX, { time = 0x65a1b2c3 } },
    date = { values.date_ms(-1), bson.date(-1), "1969-12-31T23:59:59.999Z", { ms = -1 } },
    binary = {
      values.binary("\255\0", 2),
      bson.raw(5, "060000000202000000ff00"),
      "binary(2 bytes, subtype 2)",
      { bytes = "\255\0", subtype = 2 },
    },
    uuid = { values.uuid(UUID), bson.raw(5, "1000000004" .. UUID:gsub("-", "")), UUID, {} },
    decimal = {
      values.decimal("19.90"),
      bson.raw(0x13, "c6070000000000000000000000003c30"),
      "19.90",
      { text = "19.90" },
    },
    timestamp = {
      values.timestamp(4294967295, 2),
      bson.raw(0x11, "02000000ffffffff"),
      "timestamp(4294967295, 2)",
      { t = 4294967295, i = 2 },
    },
    regex = { values.regex("a", "mi"), bson.raw(11, "6100696d00"), "/a/im", { flags = "im" } },
  } do
    it("of type " .. name .. " is stored, shown and compared", function()
      local value, stored, text, fields = case[1], case[2], case[3], case[4]
      check.bytes({ "v", stored }, values.encode { v = value })
      assert.is_true(value == values.decode(values.encode { v = value }).v)
      assert.is_false(value == values.object_id())
      assert.same({ name, text, "<" .. text }, { value.type, tostring(value), "<" .. value })
      for field, expected in pairs(fields) do
        assert.equal(expected, value[field])
      end
    end)
  end

  it("can force a number's type", function()
    local forced = { a = int64(5), b = values.double(5) + 1 }
    check.bytes({ "a", bson.int64(5), "b", bson.double(6) }, values.encode(forced))
  end)

  it("is new when no argument is given, but not for nil", function()
    assert.is_true(values.object_id() ~= values.object_id())
    assert.matches("^%x+%-%x+%-4%x+%-[89ab]%x+%-%x+$", tostring(values.uuid()))
    assert.near(os.time(), values.date_ms().ms / 1000, 60)
    assert.error(function()
      values.object_id(nil)
    end)
  end)

  it("rounds a date to a millisecond, and orders dates", function()
    assert.equal(1700000000123, values.date_ms(1700000000122.9998).ms)
    assert.is_true(values.date_ms(-1) < values.date_ms(1))
  end)

  it("raises when made from bad data, which occ.parse calls invalid", function()
    local function refuses(text, kind, ...)
      check.invalid({ text }, values.parse(kind, ...))
      local ok, message = pcall(values[kind], ...)
      assert.is_false(ok)
      assert.matches(text .. '.*occ.parse%("' .. kind, message)
    end
    refuses("24", "object_id", HEX:sub(2) .. "g")
    refuses("24", "object_id", HEX .. "\0")
    refuses("UUID", "uuid", UUID:sub(2))
    refuses("decimal", "decimal", "19,90")
    refuses("int64", "int64", 1.5)
    refuses("int64", "int64", "9223372036854775808")
    refuses("date", "date", "31/12/2024")
    refuses("date", "date_ms", 0 / 0)
    refuses("subtype", "binary", "", 256)
    refuses("16 MiB", "binary", ("x"):rep(17 * 1024 * 1024))
    refuses("timestamp", "timestamp", -1, 0)
    refuses("flags", "regex", "a", "g")
  end)

  it("is parsed from whatever a request holds, and is then never a new one", function()
    for kind, case in pairs {
      object_id = { values.object_id(HEX), HEX },
      uuid = { values.uuid(UUID), UUID },
      date = { values.date_ms(0), "1970-01-01" },
      date_ms = { values.date_ms(5), "5" },
      decimal = { values.decimal("1.50"), "1.50" },
      int64 = { int64("9007199254740993"), "9007199254740993" },
      double = { values.double(1.5), "1.5" },
      binary = { values.binary("x"), "x" },
      regex = { values.regex("a", "i"), "a", "i" },
      timestamp = { values.timestamp(7, 1), "7", 1 },
    } do
      assert.same({ case[1] }, { values.parse(kind, case[2], case[3]) })
      check.invalid({ kind, "nil" }, values.parse(kind))
      for _, input in ipairs { true, { case[2] }, values.null } do
        check.invalid({ kind }, values.parse(kind, input, case[3]))
      end
    end
    check.invalid({ "two numbers" }, values.parse("timestamp", 7))
    assert.error_matches(function()
      values.parse("objectid", HEX)
    end, "name of a constructor")
  end)
end)

describe("an int64", function()
  local big = int64("9007199254740993")

  it("is exact past 2^53", function()
    local read = values.decode(values.encode { a = big - 1, b = big })
    assert.equal(9007199254740992, read.a)
    assert.equal("9007199254740993", tostring(read.b))
  end)

  it("has exact arithmetic and order", function()
    assert.equal("-18014398509481985", tostring(-(big * 2) + 1))
    assert.same({ 3, 1, -3 }, { (big % 10).value, (int64(-5) % 3).value, (int64(6) / -2).value })
    assert.is_true(big - 1 < big and big <= big)
  end)

  it("raises rather than round or overflow", function()
    for operation, operand in pairs { __mul = 1024, __div = 2, __add = 0.5, __mod = 0 } do
      assert.error_matches(function()
        getmetatable(big)[operation](big, operand)
      end, "exact")
    end
  end)

  if jit then
    it("takes LuaJIT's own, which is refused bare", function()
      local cdata = require("ffi").new("int64_t", 2 ^ 53) + 1
      assert.is_true(big == int64(cdata))
      check.invalid({ '"a"', "occ.int64" }, values.encode { a = cdata })
    end)
  end
end)

describe("occ.date", function()
  it("reads ISO 8601 as programs write it", function()
    for text, ms in pairs {
      ["2023-11-14T22:13:20.123Z"] = 1700000000123,
      ["2023-11-14t22:13:20,123999999z"] = 1700000000123,
      ["2023-11-14 23:13:20.5+01"] = 1700000000500,
      ["2023-11-14 20:43:20 -0130"] = 1700000000000,
      ["20231114T221320Z"] = 1700000000000,
      ["2023-11-14T22:13+00:00"] = 1699999980000,
      ["2024-02-29"] = 1709164800000,
      ["1969-12-31T23:59:59.999Z"] = -1,
    } do
      assert.equal(ms, assert(values.date(text)).ms, text)
    end
  end)

  it("reads back what tostring wrote, in any year", function()
    for step = -300, 300 do
      local date = values.date_ms(step * 987654321987)
      assert.equal(date, values.date(tostring(date)))
    end
  end)

  it("refuses what is no date, or could be several", function()
    for _, text in ipairs {
      "",
      "2023-11-14T22:13:20",
      "2023-11-14T22:13:20 01:00",
      "2023-11-14T22:13.5Z",
      "2023-11-14T24:00:00Z",
      "2023-11-14T22:13:20Z\0",
      "2023-02-29",
      "1900-02-29",
      "2023-13-01",
      "2023-11-00",
      "01/02/2024",
      "1700000000",
      "+999999999-01-01",
    } do
      local date, message, failure = values.parse("date", text)
      assert.same({ false, "invalid" }, { date ~= nil, failure and failure.kind }, text)
      assert.matches("time zone", message)
    end
  end)
end)
