-- What the caller did not change keeps its bytes.
local bson = require "spec.codec.support.bson"
local check = require "spec.codec.support.check"
local core = require "mongo_occ.core"
local values = require "mongo_occ.values"

local array, doc, double, int32, int64 = bson.array, bson.doc, bson.double, bson.int32, bson.int64

-- The table of a stored document, and a function that saves it and checks the bytes.
local function hold(stored, layout)
  local baseline = doc(stored).bytes
  local held = assert(core.decode(baseline, layout))
  return held,
    function(expected, lands)
      local bytes, message = core.encode(held, layout, baseline)
      check.bytes(expected, bytes, message)
      baseline = lands == false and baseline or bytes
    end
end

describe("a decoded table", function()
  it("is ordinary, and may be given a metatable", function()
    local held, save = hold { "b", doc { "z", int64(1), "a", array {} } }
    assert.same({ b = { z = 1, a = {} } }, held)
    assert.is_nil(getmetatable(held) or getmetatable(held.b) or getmetatable(held.b.a))
    setmetatable(held.b, { __index = { extra = 1 } })
    save { "b", doc { "z", int64(1), "a", array {} } }
  end)

  it("is collected", function()
    local held, save = hold { "a", doc {} }
    held.a.x = ""
    save { "a", doc { "x", "" } }
    local watch = setmetatable({ held, held.a }, { __mode = "v" })
    held, save = nil, nil -- luacheck: ignore 311
    if jit then
      jit.flush() -- A trace that calls `save` would keep it, and so its table.
    end
    collectgarbage()
    collectgarbage()
    assert.is_nil(next(watch))
  end)

  it("keeps key order, and adds keys after", function()
    local held, save = hold { "z", "", "m", "", "a", "" }
    held.m, held.c, held.b = nil, "", ""
    save { "z", "", "a", "", "b", "", "c", "" }
  end)

  it("keeps what Lua cannot show", function()
    local nan, zero = bson.raw(1, "120000000000f87f"), bson.raw(1, "0000000000000080")
    local odd = doc { "k", int32(1), "\255", "\254", "k", "again", "nan", nan, "zero", zero }
    local held, save = hold { "list", array { "x", nan, "\255", zero, odd } }
    assert.equal(1, held.list[5].k)
    table.remove(held.list, 1)
    save { "list", array { nan, "\255", zero, odd } }
    held.list[2] = "\254"
    check.invalid({ "occ.binary" }, values.encode(held))
  end)

  it("leaves out the hidden field, at the top only", function()
    local inner = doc { "_occ", "" }
    local held, save = hold({ "_occ", "x", "a", inner }, core.layout(nil, "_occ"))
    assert.same({ a = { _occ = "" } }, held)
    save { "a", inner }
  end)
end)

describe("a changed number", function()
  it("keeps its type where it fits", function()
    local held, save = hold { "a", int64(5), "b", double(2), "c", int32(8) }
    held.a, held.b, held.c = held.a + 1, 3, held.c / 2
    save { "a", int64(6), "b", double(3), "c", int32(4) }
  end)

  it("widens where it does not", function()
    local held, save = hold { "a", int32(1), "b", int64(1), "c", double(1) }
    held.a, held.b, held.c = 2147483648, 1.5, values.int64("9007199254740993")
    save { "a", int64(2 ^ 31), "b", double(1.5), "c", bson.raw(0x12, "0100000000002000") }
  end)

  it("follows the last save that landed", function()
    local held, save = hold { "list", array { doc { "x", int32(1) } } }
    held.list[1].x = 1.5
    save({ "list", array { doc { "x", double(1.5) } } }, false)
    held.list[1].x = 1
    save { "list", array { doc { "x", int32(1) } } }
    held.list[1].x = 1.5
    save { "list", array { doc { "x", double(1.5) } } }
    held.list[1].x = 2
    table.insert(held.list, 1, "first")
    save { "list", array { "first", doc { "x", double(2) } } }
  end)
end)

describe("an array", function()
  local sword = doc { "z", int64(1), "a", double(2) }
  local shield = doc { "a", int32(1), "z", int32(2) }

  it("stays one when emptied, and grows from an empty document", function()
    local held, save = hold { "a", array { "x" }, "b", doc {}, "c", array { "x" } }
    table.remove(held.a)
    table.insert(held.b, "axe")
    held.c = {}
    save { "a", array {}, "b", array { "axe" }, "c", array {} }
    table.remove(held.b)
    save { "a", array {}, "b", array {}, "c", array {} }
  end)

  it("lends no types to a shifted or a new element", function()
    local held, save = hold { "bag", array { sword, shield, sword } }
    table.remove(held.bag, 1)
    table.insert(held.bag, 1, { z = 7, a = 7 })
    held.bag[2], held.bag[3] = held.bag[3], held.bag[2]
    save { "bag", array { doc { "a", int32(7), "z", int32(7) }, sword, shield } }
  end)

  it("keeps the types of mixed numbers that shift or sort", function()
    local held, save = hold { "n", array { int32(4), int64(3), double(2), int32(1) } }
    table.remove(held.n, 1)
    save { "n", array { int64(3), double(2), int32(1) } }
    table.sort(held.n)
    save { "n", array { int32(1), double(2), int64(3) } }
    held.n[3] = 1
    save { "n", array { int32(1), double(2), int64(1) } }
  end)

  it("gives a new number the type that all the others have", function()
    local held, save = hold { "n", array { int64(1) } }
    table.insert(held.n, 1, 2)
    save { "n", array { int64(2), int64(1) } }
  end)

  it("gives an element to another document with its types", function()
    local seller = hold { "bag", array { sword } }
    local buyer, save = hold { "bag", array { shield } }
    table.insert(buyer.bag, 1, table.remove(seller.bag))
    save { "bag", array { sword, shield } }
  end)

  it("keeps the bytes of a table that a copy replaces", function()
    local held, save = hold { "bag", array { sword }, "hand", sword }
    held.bag, held.hand = { { a = 2, z = 1 } }, { a = 3, z = 1 }
    save { "bag", array { sword }, "hand", doc { "z", int64(1), "a", double(3) } }
  end)
end)

describe("an item among many that are alike", function()
  local function item(list)
    return bson.doc(list or { "z", bson.int64(1), "a", bson.double(2), "name", "x" })
  end

  local function bag(odd)
    return { "bag", bson.array { item(), item(), item(), odd, odd, odd, item(), item() } }
  end

  local function read(odd)
    return assert(core.decode(bson.doc(bag(odd)).bytes))
  end

  it("keeps its own bytes, however little it differs", function()
    local z, a, long = bson.int64(1), bson.double(2), ("k"):rep(70)
    for _, odd in ipairs {
      { "z", bson.int32(1), "a", a, "name", "x" },
      { "y", z, "a", a, "name", "x" },
      { "a", a, "z", z, "name", "x" },
      { "z", z, "a", a },
      { "z", z, "a", a, "name", "x", "more", "y" },
      { "z", z, "a", a, "name", "x", "z", "again" },
      { "z", z, "a", bson.raw(1, "010000000000f87f"), "name", "x" },
      { "z", z, "a", a, "name", "\255" },
      { "z", z, "a", a, "name", bson.doc { "z", z } },
      { long .. "b", z, long .. "a", a, long:sub(8), z },
      {},
    } do
      check.bytes(bag(item(odd)), core.encode(read(item(odd))))
    end
  end)

  it("shows every kind of edit", function()
    local z, a = bson.int64(1), bson.double(2)
    for _, case in ipairs {
      { { z = 5, a = 3 }, { "z", bson.int64(5), "a", bson.double(3), "name", "x" } },
      { { z = 0.5 }, { "z", bson.double(0.5), "a", a, "name", "x" } },
      { { b = "y" }, { "z", z, "a", a, "name", "x", "b", "y" } },
      { { a = false }, { "z", z, "name", "x" } },
      { { name = false }, { "z", z, "a", a } },
      { { name = false, nome = "x" }, { "z", z, "a", a, "nome", "x" } },
      { { name = ("x"):rep(9000) }, { "z", z, "a", a, "name", ("x"):rep(9000) } },
    } do
      local held = read(item())
      for i = 4, 6 do
        for key, value in pairs(case[1]) do
          held.bag[i][key] = value or nil
        end
      end
      check.bytes(bag(item(case[2])), core.encode(held))
    end
  end)

  it("gains a key though it repeats another", function()
    local before = { "z", bson.int64(1), "z", bson.int64(2) }
    local held = read(item(before))
    for i = 4, 6 do
      held.bag[i].b = "y"
    end
    check.bytes(bag(item { "z", before[2], "z", before[4], "b", "y" }), core.encode(held))
  end)

  it("is refused when it is malformed", function()
    local bytes = bson.doc(bag(item { "z", bson.int64(1), "a", bson.double(2), "name", "y" })).bytes
    for _, length in ipairs { "\0\0\0\0", "\1\0\0\0", "\3\0\0\0", "\255\255\255\255" } do
      local at = bytes:find("\2\0\0\0y", 1, true)
      local _, message = core.decode(bytes:sub(1, at - 1) .. length .. bytes:sub(at + 4))
      assert.matches("malformed", message)
    end
  end)
end)
