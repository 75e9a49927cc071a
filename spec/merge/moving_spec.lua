-- Held tables that outlive their collection: unpacked, reopened or reloaded.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local player = require "spec.merge.player"
local process = require "spec.support.process"

describe("an unpacked table", function()
  it("works with every call that takes a held one", function()
    local t, original, pay = player.open { merge = { gold = "sum" } }
    local doc = occ.unpack(occ.pack(original))
    assert.equal(t.coll:etag(original), t.coll:etag(doc))
    assert(t.coll:modify(1, function() end, { from = doc }))
    doc.gold = 101
    assert.same({ "gold" }, t.coll:changes(doc))
    assert(t.client:save_atomically { doc })
    pay(10)
    assert.equal(111, t.coll:refresh(doc).gold)
    pay(10)
    doc.gold = doc.gold + 1
    assert(t.coll:save_many { doc })
    assert.equal(122, t:stored(1).gold)
    assert.error_matches(function()
      db.connect(t.uri):save_atomically { doc }
    end, "open " .. t.name)
  end)

  it("that differs from what other hosts store at its version can still be refreshed", function()
    local t, original = player.open(nil, { proxy = true })
    local doc, direct = occ.unpack(occ.pack(original)), t:rival()
    doc.level = 2
    t:update(1, { ["$set"] = { gold = 5 } })
    player.says(db.fails("conflict", direct:save(doc)), "refresh(doc)")
    player.says(db.fails("conflict", direct:refresh(doc)), "otherwise")
    assert(direct:refresh(doc, { otherwise = "mine" }))
    assert(direct:save(doc))
    assert.same({ 5, 2 }, { t:stored(1).gold, t:stored(1).level })
  end)
end)

describe("a collection with one more int_keys path", function()
  it("takes a held table over with refresh, which save names", function()
    local t = db.open()
    local doc = assert(t.coll:insert { _id = 1, slots = { ["7"] = { n = 1 } }, gold = 1 })
    local slots, wider = doc.slots, t.client:collection(t.name, { int_keys = { "slots" } })
    slots["7"].n = 2
    t:update(1, { ["$inc"] = { version = 1, gold = 1 } })
    assert.error_matches(function()
      wider:save(doc)
    end, "refresh%(doc%)")
    assert(wider:refresh(doc))
    assert.same({ [7] = { n = 2 } }, slots)
    slots[9] = true
    assert(wider:save(doc))
    local expected = { _id = 1, version = 3, gold = 2, slots = { ["7"] = { n = 2 }, ["9"] = true } }
    assert.same(expected, t:stored(1))
  end)
end)

describe("a reloaded library", function()
  local SOURCE = [[
    local function open()
      local occ = require "mongo_occ"
      local client = assert(occ.connect(os.getenv("URI")))
      return occ, client:collection(os.getenv("NAME"), { merge = { gold = "sum" } })
    end
    local old_occ, old = open()
    local doc, key = assert(old:get(1)), old_occ.where("_id", 1)
    doc.gold, doc.at, doc.none, doc.list = 101, old_occ.date_ms(5), old_occ.null, old_occ.array {}
    for name in pairs(package.loaded) do
      if name:find("^mongo_occ") then package.loaded[name] = nil end
    end
    collectgarbage()
    local occ, new = open()
    assert(occ ~= old_occ and doc.none == occ.null)
    assert(new:modify(key, function(stored) stored.gold = stored.gold + 10 end))
    assert(new:save(doc))
    doc.gold = doc.gold + 1
    assert(old:save(doc))
    print(occ.unpack(occ.pack(doc)).gold)
  ]]

  it("saves the tables and takes the keys of the one before", function()
    local t = player.open()
    t:update(1, { ["$set"] = { ratio = occ.double(2), empty = occ.array {} } })
    local env = { URI = t.uri, NAME = t.name }
    assert.equal("112\n", process.lua_source(SOURCE, {}, { env = env }):finish())
    local types = { ratio = "double", empty = "array", list = "array", at = "date", none = "null" }
    for name, type in pairs(types) do
      assert.equal(1, #t:all { [name] = { ["$type"] = type }, gold = 112 }, name)
    end
  end)
end)
