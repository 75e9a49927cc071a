local bson = require "spec.codec.support.bson"
local check = require "spec.codec.support.check"
local cjson = require "cjson"
local core = require "mongo_occ.core"
local values = require "mongo_occ.values"

local array, doc, double, int32, int64 = bson.array, bson.doc, bson.double, bson.int32, bson.int64
local encode = values.encode

describe("a new table", function()
  it("has _id first, then its keys sorted, indexes by value", function()
    local new = { b = "", A = "", _id = "", ["10"] = "", ["9"] = "" }
    check.bytes({ "_id", "", "9", "", "10", "", "A", "", "b", "" }, encode(new))
  end)

  it("is sorted however many keys it has", function()
    local new, expected = {}, {}
    for i = 1, 40 do
      new["k" .. 100 + i], expected[2 * i - 1], expected[2 * i] = i, "k" .. 100 + i, int32(i)
    end
    check.bytes(expected, encode(new))
  end)

  it("is an array if it is a sequence, and a document if it is empty", function()
    local new = { a = { "x" }, b = {}, c = values.array() }
    check.bytes({ "a", array { "x" }, "b", doc {}, "c", array {} }, encode(new))
  end)

  it("has the narrowest integer type that fits", function()
    local numbers = { 2147483647, -2147483648, 2147483648, 0.5, 1e300 }
    local stored = { int32(2 ^ 31 - 1), int32(-2 ^ 31), int64(2 ^ 31), double(0.5), double(1e300) }
    check.bytes({ "n", array(stored) }, encode { n = numbers })
    check.bytes({ "n", math.type and double(2) or int32(2) }, encode { n = 2.0 })
  end)

  it("takes zero bytes in text, and cjson's null", function()
    check.bytes({ "a", "a\0b", "b", bson.raw(10, "") }, encode { a = "a\0b", b = cjson.null })
  end)

  it("keeps the order of occ.ordered, less its nil values", function()
    local ordered = values.ordered("z", "", "gone", nil, "_id", "")
    ordered.a = ""
    check.bytes({ "z", "", "_id", "", "a", "" }, encode(ordered))
    assert.error_matches(function()
      values.ordered("a", 1, "a", 2)
    end, "twice")
    assert.error_matches(function()
      values.ordered("_id", values.parse("object_id", "bad"))
    end, "24 hexadecimal")
    assert.error_matches(function()
      values.array(values.from_json("[1,"))
    end, "JSON")
  end)
end)

describe("bad data is refused by its path:", function()
  local cycle = { list = {} }
  cycle.list[1] = cycle
  local marker = setmetatable({}, { __mongo_occ_marker = true })
  for name, case in pairs {
    ["a hole"] = { { 10, 20, [4] = 40 }, '"a.b[1].c"', "occ.null" },
    ["an integer map"] = { { [1001] = 3 }, '"a.b[1].c"', "int_keys" },
    ["an index 0"] = { { [0] = 1, [2] = 1 }, "int_keys" },
    ["mixed keys"] = { { 1, x = 2 }, "mixes" },
    ["a fractional key"] = { { [1.5] = 1 }, "1.5" },
    ["a boolean key"] = { { [true] = 1 }, "boolean" },
    ["a zero in a key"] = { { ["x\0y"] = 1 }, '"a.b[1].c.x?y"' },
    ["a key that is not UTF-8"] = { values.ordered("\255", 1), "UTF-8" },
    ["bytes as text"] = { "\255\254", '"a.b[1].c"', "occ.binary" },
    ["an overlong zero"] = { "\192\128", "occ.binary" },
    ["a surrogate"] = { "\237\160\128", "occ.binary" },
    ["a function"] = { print, '"a.b[1].c"', "function" },
    ["a file"] = { io.stdout, "userdata" },
    ["a cycle"] = { cycle, '"a.b[1].c.list[1]" is a cycle' },
    ["a marker"] = { marker, "marker" },
    ["an occ.array with names"] = { values.array { x = 1 }, "occ.array" },
  } do
    it(name, function()
      check.invalid({ case[2], case[3] }, encode { a = { b = { { c = case[1] } } } })
    end)
  end

  it("a list as the document", function()
    check.invalid({ "string keys" }, encode { 1, 2 })
  end)
end)

describe("a value of Skynet's bson module", function()
  local leftovers = {
    ["occ.null"] = "\0\10",
    ["occ.int64"] = "\0\18\3\0\0\0\0\0\0\0",
    ["occ.date_ms"] = "\0\9\0\241\83\101",
    ["occ.object_id"] = "\0\7abcdefghijkl",
    ["occ.timestamp"] = "\0\17\1\0\0\0\1\0\0\0",
    ["occ.binary"] = "\0\5\0bytes",
    ["occ.regex"] = "\0\11^a\0i\0",
  }

  it("is refused with the constructor to use", function()
    for cure, text in pairs(leftovers) do
      check.invalid({ '"a[1]" is Skynet', cure }, encode { a = { text } })
    end
  end)

  it("is kept where it is stored already, also when it moves", function()
    for _, text in pairs(leftovers) do
      local held = core.decode(doc({ "a", text, "b", array { "x", text } }).bytes)
      table.remove(held.b, 1)
      check.bytes({ "a", text, "b", array { text } }, encode(held))
    end
  end)

  it("is not mistaken for other text that starts with a zero", function()
    for _, text in ipairs { "", "\0", "\0\0", "\0\10x", "\0\18\3", "\0\9x", "\0\5x", "\0\11x" } do
      check.bytes({ "a", text }, encode { a = text })
    end
  end)
end)

describe("a proxy", function()
  local function proxy(target)
    return setmetatable({}, {
      __pairs = function()
        encode { nested = ("x"):rep(5000) }
        return next, target, nil
      end,
    })
  end

  it("is read through __pairs, which may use the codec", function()
    local new = proxy { a = "x", b = proxy { "y" } }
    check.bytes({ "a", "x", "b", array { "y" } }, encode(new))
  end)

  it("is read through __len and __index", function()
    local list = setmetatable({}, { __index = { "x", "y" } })
    getmetatable(list).__len = function()
      return 2
    end
    check.bytes({ "a", array { "x", "y" } }, encode { a = list })
  end)

  it("passes its error on, and the codec still works", function()
    local problem = {}
    local broken = setmetatable({}, {
      __pairs = function()
        error(problem)
      end,
    })
    assert.equal(problem, select(2, pcall(encode, { a = broken })))
    check.bytes({ "a", "x" }, encode { a = "x" })
  end)
end)

describe("int_keys", function()
  local options = { int_keys = { "bag", "quests.*.steps" } }

  it("stores integer keys as text and brings them back", function()
    local new = { bag = { 5, 6, [-3] = 7 }, quests = { { steps = { [10] = 1, [9] = 2 } } } }
    local bytes = encode(new, options)
    local bag = doc { "-3", int32(7), "1", int32(5), "2", int32(6) }
    local steps = doc { "9", int32(2), "10", int32(1) }
    check.bytes({ "bag", bag, "quests", array { doc { "steps", steps } } }, bytes)
    assert.same(new, values.decode(bytes, options))
  end)

  it("converts only canonical keys", function()
    local bag = { ["01"] = 1, ["-0"] = 2, ["+1"] = 3, ["99999999999999999999"] = 4, [0] = 5 }
    assert.same({ bag = bag }, values.decode(encode({ bag = bag }, options), options))
  end)

  it('refuses 1 beside "1"', function()
    check.invalid({ '"bag"', "both" }, encode({ bag = { 1, ["1"] = 2 } }, options))
    local held = values.decode(encode({ bag = { 1 } }, options), options)
    held.bag["1"] = 2
    check.invalid({ '"bag"', "both" }, encode(held, options))
  end)

  it("keeps a stored array until it changes", function()
    local held = values.decode(doc({ "bag", array { int64(5), int32(6) } }).bytes, options)
    check.bytes({ "bag", array { int64(5), int32(6) } }, encode(held, options))
    held.bag[2] = 7
    check.bytes({ "bag", doc { "1", int64(5), "2", int32(7) } }, encode(held, options))
  end)

  it("raises on a malformed list", function()
    for _, paths in ipairs { "bag", { bag = true }, { x = "bag" }, { "a..b" }, { "" }, { 1 } } do
      assert.error_matches(function()
        core.layout(paths)
      end, "int_keys")
    end
  end)
end)

describe("a query", function()
  local layout = core.layout { "bag", "quests.*.steps" }
  local map, stored_map = { 3 }, doc { "1", int32(3) }

  it("follows int_keys through operators and dotted keys", function()
    local set = { ["$set"] = { bag = map, ["quests.2.steps"] = map } }
    local stored = doc { "bag", stored_map, "quests.2.steps", stored_map }
    check.bytes({ "$set", stored }, core.encode_query(set, layout))
    local push = { ["$push"] = { quests = { ["$each"] = { { steps = map } } } } }
    local each = doc { "$each", array { doc { "steps", stored_map } } }
    check.bytes({ "$push", doc { "quests", each } }, core.encode_query(push, layout))
    local among = doc { "$in", array { stored_map } }
    check.bytes({ "bag", among }, core.encode_query({ bag = { ["$in"] = { map } } }, layout))
  end)

  it("takes an empty table for a list where an operator wants one", function()
    check.bytes({ "a", doc { "$in", array {} } }, core.encode_query { a = { ["$in"] = {} } })
  end)

  it("refuses a $sort that has lost its order", function()
    local _, message = core.encode_query { ["$sort"] = { a = 1, b = 1 } }
    assert.matches("occ.ordered", message)
    assert.is_string(core.encode_query { ["$sort"] = values.ordered("b", 1, "a", 1) })
  end)

  it("knows which tables have an order", function()
    assert.is_true(core.has_order {} and core.has_order { a = 1 })
    assert.is_true(core.has_order(values.ordered("a", 1, "b", 1)))
    assert.is_false(core.has_order { a = 1, b = 1 })
  end)
end)
