local bson = require "spec.codec.support.bson"
local check = require "spec.codec.support.check"
local core = require "mongo_occ.core"
local held = require "mongo_occ.store.held"
local markers = require "mongo_occ.markers"
local occ = require "mongo_occ"

local function round_trip(value)
  local copy, message = occ.unpack(assert(occ.pack(value)))
  assert.is_nil(message)
  return copy
end

local SOURCE = {
  cluster = "cluster",
  place = occ.encode { db = "game", collection = "players" },
  name = "players",
  reading = occ.encode { field = "version", int_keys = { "bag" } },
  field = "version",
  layout = core.layout({ "bag" }, "_occ"),
}

local BAG = bson.doc { "9", bson.double(2), "7", bson.int64(3) }
local STATE = bson.doc({ "_id", "ada", "z", bson.int64(1), "bag", BAG, "_occ", BAG }).bytes

local function new_held()
  return held.hold(SOURCE, core.decode(STATE, SOURCE.layout), core.unpack_state(STATE))
end

local function next_save(doc)
  local record = held.find(doc)
  return assert(core.encode(doc, record.coll.layout, record.state))
end

describe("occ.pack and occ.unpack", function()
  it("carry any value", function()
    local plain = { false, 0, -7, 1.5, 2 ^ 53, math.huge, "", "\0\255", occ.null }
    local boxed = { occ.object_id(), occ.date_ms(), occ.uuid(), occ.double(2), occ.decimal("1.10") }
    for _, list in ipairs { plain, boxed, { occ.int64("9223372036854775807") } } do
      for _, value in ipairs(list) do
        assert.equal(value, round_trip(value))
        assert.equal(tostring(value), tostring(round_trip(value)))
      end
    end
    local map = { [10] = "a", [-1] = { plain, boxed }, [0.5] = 1, [true] = 2, ["10"] = "b" }
    assert.same(map, round_trip(map))
    assert.is_nil(round_trip(nil))
  end)

  it("keep the order, the types and the empty arrays of tables that are not held", function()
    local doc = { list = occ.array(), sort = occ.ordered("b", 1, "a", 1), part = new_held().bag }
    doc.part[1] = 5
    local options = { int_keys = { "part" } }
    local copy = round_trip(doc)
    assert.equal(assert(occ.encode(doc, options)), occ.encode(copy, options))
    assert.is_true(core.has_order(copy.sort))
  end)

  it("keep the meaning of keys and markers", function()
    local id = occ.object_id()
    for _, marker in ipairs { occ.ALL, occ.DELETE, occ.UNVERSIONED } do
      assert.equal(marker, round_trip({ marker })[1])
    end
    assert.same({ _id = id }, markers.fields_of(round_trip(occ.where("_id", id))))
    assert.same({ a = 1 }, markers.replacement(round_trip(occ.replace { a = 1 })))
  end)

  it("keep a where key that 0.2.0 packed", function()
    local bytes = "\255occ\1!T\0\0\0\0i\1\0\0\0\0\0\0\0s\5\0\0\0wherei\2\0\0\0\0\0\0\0"
      .. "T\0\0\0\0s\5\0\0\0realmi\2\0\0\0\0\0\0\0s\4\0\0\0names\1\0\0\0x--"
    assert.same({ name = "x", realm = 2 }, markers.fields_of(occ.unpack(bytes)))
  end)

  it("keep tables held, with their edits, through any number of trips", function()
    local edited = new_held()
    edited.z, edited.bag[8], edited.wide, edited.real = 5, 1, occ.int64(1), occ.double(1)
    local docs = { new_held(), false, edited }
    local copy = round_trip(round_trip { found = docs }).found
    assert.same(docs, copy)
    for i = 1, 3, 2 do
      assert.equal(next_save(docs[i]), next_save(copy[i]))
      local record = held.find(copy[i])
      assert.equal(occ.pack(STATE), occ.pack(record.state))
      for _, name in ipairs { "cluster", "place", "name", "reading", "field" } do
        assert.equal(SOURCE[name], record.coll[name])
      end
    end
  end)

  it("refuse what cannot travel", function()
    local cycle, broken, saving = {}, new_held(), new_held()
    cycle.self, broken.bad, held.find(saving).write = cycle, print, {}
    check.invalid({ "contains itself" }, occ.pack(cycle))
    check.invalid({ "function" }, occ.pack { print })
    check.invalid({ "as a key" }, occ.pack { [{}] = 1 })
    check.invalid({ '"bad"' }, occ.pack(broken))
    check.invalid({ "save it first" }, occ.pack { saving })
  end)

  it("read the first version of the format", function()
    local marker = "!T\0\0\0\0i\1\0\0\0\0\0\0\0s\3\0\0\0ALL-"
    local bytes = "\255occ\1T\0\0\0\0s\1\0\0\0ai\7\0\0\0\0\0\0\0t" .. marker .. "-"
    assert.same({ a = 7, [true] = occ.ALL }, occ.unpack(bytes))
    check.invalid({ "upgrade" }, occ.unpack("\255occ\2-"))
  end)

  it("read an edited table that 0.2.0 packed, whose edits then land once", function()
    local hex = [[
      ff6f636301215400000000690100000000000000730400000068656c6469020000000000000073010000006369
      030000000000000073210000002100000002636f6c6c656374696f6e0002000000700002646200020000006700
      00690400000000000000730100000070690500000000000000731800000018000000026669656c640008000000
      76657273696f6e0000690600000000000000730700000076657273696f6e690700000000000000731800000018
      000000105f6964000100000010676f6c64006400000000690800000000000000731800000018000000105f6964
      000100000010676f6c6400960000000069090000000000000054000000002d2d
    ]]
    local doc = assert(occ.unpack(bson.unhex(hex:gsub("%s", ""))))
    assert.same({ _id = 1, gold = 150 }, doc)
    assert.equal(100, core.decode(held.find(doc).state).gold)
    assert.equal("copies", held.find(doc).shared)
  end)

  it("answer damaged bytes with a failure", function()
    local doc = new_held()
    doc.wide = occ.int64(1)
    local bytes = occ.pack { doc, occ.where("a", 1), occ.ordered("a", occ.uuid()), 1.5 }
    for at = 1, #bytes do
      check.invalid({}, occ.unpack(bytes:sub(1, at - 1)))
      for _, byte in ipairs { "\0", "\255", "t", "!" } do
        local value, _, problem = occ.unpack(bytes:sub(1, at - 1) .. byte .. bytes:sub(at + 1))
        assert.is_true(value ~= nil or problem.kind == "invalid")
      end
    end
    check.invalid({ "damaged" }, occ.unpack(bytes .. "-"))
    check.invalid({ "damaged" }, occ.unpack("\255occ\1" .. ("!"):rep(1e5)))
    check.invalid({ "occ.pack" }, occ.unpack("{}"))
  end)
end)
