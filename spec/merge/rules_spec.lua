local bson = require "spec.codec.support.bson"
local check = require "spec.codec.support.check"
local core = require "mongo_occ.core"
local merge = require "mongo_occ.store.merge"
local occ = require "mongo_occ"
local support = require "spec.merge.support"

local gives, conflicts = support.gives, support.conflicts
local int32, int64, double = bson.int32, bson.int64, bson.double

-- A case on the one field "v".
local function on_v(rule, base, mine, theirs)
  return { rules = { v = rule }, base = { v = base }, mine = { v = mine }, theirs = { v = theirs } }
end

local function letters(text)
  local list = {}
  for letter in text:gmatch(".") do
    list[#list + 1] = letter
  end
  return list
end

local function on_letters(base, mine, theirs)
  return on_v("items", letters(base), letters(mine), letters(theirs))
end

local function bytes(list)
  return bson.doc(list).bytes
end

local function returning(result, reason)
  return function()
    return result, reason
  end
end

describe("a merge without rules", function()
  it("takes each change from the side that made it, and lists the other side's", function()
    local result = gives({ a = 2, bag = { gold = 5, gems = 9 }, new = true }, {
      base = { a = 1, gone = 1, lost = 1, bag = { gold = 1, gems = 1 } },
      mine = { a = 2, lost = 1, bag = { gold = 5, gems = 1 } },
      theirs = { a = 1, gone = 1, bag = { gold = 1, gems = 9 }, new = true },
    })
    assert.same({ "bag.gems", "lost", "new" }, result.paths)
  end)

  it("conflicts where both changed a path, even if they agree", function()
    local problem = conflicts({ "bag.gold", "gone", "list" }, {
      base = { bag = { gold = 100 }, list = { 1, 2 }, gone = 1, other = 1 },
      mine = { bag = { gold = 70 }, list = { 5, 2 }, other = 1 },
      theirs = { bag = { gold = 70 }, list = { 1, 6 }, other = 2 },
    })
    assert.matches('"bag.gold", "gone", "list".*otherwise = "mine"', problem.message)
  end)

  it("takes the library's fields from the stored document", function()
    local result = gives({ _id = 1, version = 8, n = 2 }, {
      base = { _id = 1, version = 7, n = 1, _occ = { a = 1 } },
      mine = { _id = 1, version = 99, n = 2 },
      theirs = { _id = 1, version = 8, n = 1, _occ = { a = 2 } },
    })
    assert.same({}, result.paths)
  end)

  it("joins a sub-document that both made", function()
    for _, base in ipairs { {}, { v = occ.null }, { v = occ.array() } } do
      local case = { base = base, mine = { v = { a = 1 } }, theirs = { v = { b = 2 } } }
      gives({ v = { a = 1, b = 2 } }, case)
    end
    conflicts({ "v.a" }, on_v(nil, nil, { a = 1 }, { a = 1 }))
    conflicts({ "v" }, on_v(nil, 5, { a = 1 }, { b = 1 }))
  end)

  it("never brings back half of what one side removed", function()
    conflicts({ "v" }, on_v(nil, { step = 1 }, nil, { step = 1, bonus = true }))
    local case = on_v(nil, { n = 1, name = "sword" }, { n = 3, name = "sword" }, nil)
    case.rules = { ["v.n"] = "sum" }
    conflicts({ "v" }, case)
  end)

  it("does not take another order of keys for a change", function()
    local ab, ba = occ.ordered("a", 1, "b", 2), occ.ordered("b", 2, "a", 1)
    assert.same({}, gives({}, on_v(nil, { ab }, nil, { ba })).paths)
    gives({ v = { 7 } }, on_v("items", { ab }, {}, { ba, 7 }))
  end)

  it("reads an array at an int_keys path as a map", function()
    local function case(base, mine, theirs)
      base, theirs = bytes { "v", bson.array(base) }, bytes { "v", theirs }
      return { int_keys = { "v" }, base = base, mine = { v = mine }, theirs = theirs }
    end
    gives({ v = { [7] = "a", [9] = "b" } }, case({}, { [7] = "a" }, bson.doc { "9", "b" }))
    local both = case({ "a", "b" }, { "x", "b" }, bson.array { "a", "y" })
    assert.same({ "v.2" }, gives({ v = { "x", "y" } }, both).paths)
    local untouched = case({ "a" }, { "a" }, bson.array { "b" })
    check.bytes({ "v", bson.array { "b" } }, support.merge(untouched).bytes)
  end)

  it("keeps repeated keys, and keys that cannot be paths", function()
    local result = support.merge {
      base = bytes { "r", "1", "r", "2", "x", "1", "x", "2", "a.b", "1", "", "1" },
      mine = { r = "mine", ["a.b"] = "1", [""] = "mine" },
      theirs = bytes { "r", "1", "r", "2", "x", "1", "x", "2", "a.b", "2", "", "1", "$n", "1" },
    }
    check.bytes({ "r", "mine", "r", "2", "a.b", "2", "", "mine", "$n", "1" }, result.bytes)
    assert.same({ "$n", "a.b" }, result.paths)
  end)

  it("keeps control characters out of its message", function()
    local case = { base = {}, mine = { ["a\nb"] = 1 }, theirs = { ["a\nb"] = 2 } }
    assert.matches('"a?b"', conflicts({ "a\nb" }, case).message, 1, true)
  end)

  it("refuses a result past 16 MiB", function()
    local text = ("x"):rep(9 * 1024 * 1024)
    local result = support.merge { base = {}, mine = { a = text }, theirs = { b = text } }
    assert.equal("invalid", result.problem.kind)
  end)
end)

describe("the rule", function()
  it('"sum" applies both differences, with 0 for a missing value', function()
    gives({ v = 40 }, on_v("sum", 100, 70, 70))
    gives({ v = 12 }, on_v("sum", nil, 5, 7))
    gives({ v = 3 }, on_v("sum", 5, nil, 8))
    gives({ v = -5 }, on_v("sum", 5, nil, nil))
  end)

  it('"sum" keeps number types', function()
    local function sums(expected, base, mine, theirs)
      local result = support.merge {
        rules = { ["s.v"] = "sum" },
        base = bytes { "s", bson.doc { "v", base } },
        mine = { s = { v = mine } },
        theirs = bytes { "s", bson.doc { "v", theirs } },
      }
      check.bytes({ "s", bson.doc { "v", expected } }, result.bytes)
    end
    sums(int64(4), int64(1), 2, int64(3))
    sums(double(4), double(1), 2, double(3))
    sums(double(4.5), int32(1), 2.5, int32(3))
    sums(int64(2 ^ 31), int32(0), 1, int32(2 ^ 31 - 1))
  end)

  it('"sum" is exact, or conflicts', function()
    local odd = occ.int64("9007199254740993")
    local largest, smallest = occ.int64("9223372036854775807"), occ.int64("-9223372036854775808")
    assert.equal("9007199254740995", tostring(support.merge(on_v("sum", 1, odd, 3)).doc.v))
    gives({ v = 0 }, on_v("sum", -1, largest, smallest))
    conflicts({ "v" }, on_v("sum", 0, largest, 1))
    conflicts({ "v" }, on_v("sum", 0, odd, 0.5))
    for _, other in ipairs { "5", occ.null, true, { 1 }, 0 / 0, math.huge, occ.decimal("1") } do
      conflicts({ "v" }, on_v("sum", 1, 2, other))
    end
  end)

  it('"sum" reaches into a sub-document that one side removed', function()
    local case = on_v(nil, { gold = 100, gems = 5 }, nil, { gold = 150, gems = 5 })
    case.rules = { ["v.*"] = "sum" }
    gives({ v = { gold = 50 } }, case)
  end)

  it('"max" and "min" order numbers, dates and strings', function()
    local early, late = occ.date_ms(-5), occ.date_ms(5)
    for _, pair in ipairs { { 2, 2.5 }, { early, late }, { "ab", "abc" } } do
      for first = 1, 2 do
        gives({ v = pair[2] }, on_v("max", nil, pair[first], pair[3 - first]))
        gives({ v = pair[1] }, on_v("min", nil, pair[first], pair[3 - first]))
      end
    end
    local case = on_v("max", nil, { n = occ.int64("9007199254740993") }, { n = occ.double(2 ^ 53) })
    case.rules = { ["v.n"] = "max" }
    assert.equal("9007199254740993", tostring(support.merge(case).doc.v.n))
    gives({ v = 7 }, on_v("min", 5, 7, nil))
    conflicts({ "v" }, on_v("max", 1, 2, late))
  end)

  it('"mine" and "theirs" take a whole value, but only where both changed it', function()
    gives({ v = { x = 2 } }, on_v("mine", { x = 1 }, { x = 2 }, { x = 1, y = 2 }))
    gives({}, on_v("theirs", 1, 2, nil))
    gives({ v = 3 }, on_v("mine", 1, 1, 3))
  end)

  it('"items" applies the removals and the additions of both', function()
    gives({ v = { 3, "t", "m" } }, on_v("items", { 1, 2, 3 }, { 2, 3, "m" }, { 1, 3, "t" }))
    gives({ v = { "m", "a", "t" } }, on_v("items", { "a" }, { "m", "a" }, { "a", "t" }))
    gives({ v = { "x", "x" } }, on_v("items", nil, { "x" }, { "x" }))
    gives({ v = { "t" } }, on_v("items", nil, {}, { "t" }))
    gives({ v = { "t" } }, on_v("items", { "a" }, nil, { "a", "t" }))
    conflicts({ "v" }, on_v("items", { "a" }, { "a", "b" }, "text"))
  end)

  it('"items" keeps the order that one side chose', function()
    gives({ v = letters("abcd") }, on_letters("cab", "abc", "cabd"))
    gives({ v = letters("abcd") }, on_letters("cab", "cabd", "abc"))
    gives({ v = letters("mac") }, on_letters("cab", "mabc", "ca"))
    gives({ v = letters("abcd") }, on_letters("cab", "abc", "abcd"))
    conflicts({ "v" }, on_letters("cab", "abc", "cba"))
  end)

  it('"items" does not take the removal of one of two equal elements for a new order', function()
    gives({ v = letters("bpa") }, on_letters("xpapby", "apb", "xbppay"))
  end)

  it('"items" lets no element be taken twice', function()
    conflicts({ "v" }, on_v("items", { "a", "b" }, { "b" }, { "b", "t" }))
    conflicts({ "v" }, on_v("items", { { n = 1 } }, { { n = 2 } }, { { n = 3 } }))
    gives({ v = { "q" } }, on_v("items", { "p", "p", "q" }, { "p", "q" }, { "p", "q" }))
    conflicts({ "v" }, on_v("items", { "p", "p", "q" }, { "q" }, { "p", "q" }))
  end)

  it('"strict" conflicts on any change by the other side', function()
    conflicts({ "v" }, on_v("strict", nil, nil, true))
    gives({ v = 2 }, on_v("strict", 1, 2, 1))
    local function below(base, mine, theirs, outer)
      local case = on_v(outer, base, mine, theirs)
      case.rules["v.*.banned"] = "strict"
      return case
    end
    local user = { a = { banned = false } }
    conflicts({ "v.a.banned" }, below(user, user, nil))
    conflicts({ "v.a.banned" }, below(nil, nil, user))
    conflicts({ "v.a.banned" }, below(user, 5, { a = { banned = true } }, "mine"))
    conflicts({ "v.0.banned" }, below({ {} }, { {} }, { { banned = true } }))
  end)

  it("of a function gets the three values, and gives the result", function()
    local function union(base, mine, theirs)
      assert.same({ nil, { [1] = true }, { [20] = true } }, { base, mine, theirs })
      return { [1] = true, [20] = true }
    end
    local case = on_v(nil, {}, { [5] = { [1] = true } }, { [5] = { [20] = true } })
    case.rules, case.int_keys = { ["v.*"] = union }, { "v", "v.*" }
    gives({ v = { [5] = { [1] = true, [20] = true } } }, case)
    gives({ v = false }, on_v(returning(false), 1, 2, 3))
    gives({}, on_v(returning(occ.DELETE), 1, 2, 3))
    gives({}, on_v(returning(occ.DELETE), 1, 2, nil))
  end)

  it("of a function that returns nothing is a conflict", function()
    local problem = conflicts({ "v" }, on_v(function() end, 1, 2, 3))
    assert.matches("occ.DELETE", problem.message, 1, true)
    assert.is_nil(problem.reason)
  end)

  it("of a function may decline, fail or raise, and the table stays", function()
    local problem = conflicts({ "v" }, on_v(returning(nil, "overdrawn"), 1, 2, 3))
    assert.equal("overdrawn", problem.reason)
    assert.matches("overdrawn", problem.message)
    assert.equal("invalid", support.merge(on_v(returning(print), 1, 2, 3)).problem.kind)
    local thrown, doc = {}, nil
    local case = { rules = {}, base = { a = 1, v = 1 }, theirs = { a = 2, v = 3 } }
    function case.rules.v()
      error(thrown)
    end
    function case.mine(edited)
      doc, edited.v = edited, 2
    end
    assert.equal(thrown, select(2, pcall(support.merge, case)))
    assert.same({ a = 1, v = 2 }, doc)
  end)

  it("that is more exact wins", function()
    gives({ a = 2, bag = { gold = 4, best = 3 }, pos = { n = 2 } }, {
      rules = {
        ["*"] = "mine",
        ["bag.*"] = "sum",
        ["bag.best"] = "max",
        ["*.n"] = "sum",
        pos = "mine",
      },
      base = { a = 1, bag = { gold = 1, best = 1 }, pos = { n = 1 } },
      mine = { a = 2, bag = { gold = 2, best = 2 }, pos = { n = 2 } },
      theirs = { a = 3, bag = { gold = 3, best = 3 }, pos = { n = 3 } },
    })
  end)

  it("raises if it is not one", function()
    local wrong = { "sum", { "gold" }, { gold = "add" }, { ["a..b"] = "sum" }, { version = "max" } }
    for _, rules in ipairs(wrong) do
      assert.matches("mongo_occ: .*merge", select(2, pcall(merge.compile, rules, "version")))
    end
  end)
end)

describe("the option", function()
  it("otherwise settles what is left, and undoes nothing that only the other side did", function()
    for side, name in pairs { mine = "m", theirs = "t" } do
      gives({ gold = 4, name = name, odd = name, banned = true }, {
        rules = { gold = "sum", odd = "sum", banned = "strict" },
        otherwise = side,
        base = { gold = 1, odd = 1 },
        mine = { gold = 2, name = "m", odd = "m" },
        theirs = { gold = 3, name = "t", odd = "t", banned = true },
      })
    end
  end)

  it("validate sees the result before the table changes", function()
    local case, refusal = on_v("sum", 100, 30, 30), {}
    function case.validate(doc)
      return doc.v < 0 and refusal or nil
    end
    assert.equal(refusal, support.merge(case).problem)
    case.theirs.v = 70
    gives({ v = 0 }, case)
  end)
end)

describe("an edit that is made while validate runs", function()
  it("is not overwritten", function()
    local coll, base = support.collection(), occ.encode { gold = 1 }
    local doc = core.decode(base)
    local function validate()
      doc.gold = 5
    end
    local _, problem = merge.into(coll, doc, base, occ.encode { gold = 2 }, { validate = validate })
    assert.same({ "invalid", 5 }, { problem.kind, doc.gold })
  end)
end)

describe("the changes of a table", function()
  it("are sorted paths", function()
    local coll = support.collection { "bag" }
    local state = core.encode({ z = 1, bag = { [7] = 1 }, list = { 1 }, _occ = 1 }, coll.layout)
    local doc = core.decode(state, coll.layout)
    assert.same({}, merge.changes(coll, doc, state))
    doc.z, doc.bag[7], doc.list[2], doc.new = nil, 2, 2, { a = 1 }
    assert.same({ "bag.7", "list", "new", "z" }, merge.changes(coll, doc, state))
    doc.bad = print
    assert.equal("invalid", select(2, merge.changes(coll, doc, state)).kind)
  end)
end)
