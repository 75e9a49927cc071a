local bson = require "spec.codec.support.bson"
local check = require "spec.codec.support.check"
local core = require "mongo_occ.core"
local merge = require "mongo_occ.store.merge"
local occ = require "mongo_occ"
local support = require "spec.merge.support"

local coll = support.collection()

-- Returns a table read from `base`, and a function that must bring it to exactly another document.
local function read(base)
  local state = assert(occ.encode(base))
  local doc = core.decode(state, coll.layout)
  return doc,
    function(theirs, how)
      local stored = assert(occ.encode(theirs))
      assert(merge.into(coll, doc, state, stored, how))
      assert.equal(stored, core.encode(doc, coll.layout, stored))
    end
end

local function proxy(backing, newindex)
  return setmetatable({}, {
    __index = backing,
    __newindex = newindex,
    __pairs = function()
      return next, backing, nil
    end,
  })
end

describe("a table that is brought up to date", function()
  it("keeps its sub-tables and their metatables, and calls no metamethod", function()
    local doc, refresh = read { bag = { deep = { n = 1 }, old = 1 }, list = { 1 }, blank = {} }
    local class = { __newindex = error, __index = error }
    local bag, deep, list, blank = setmetatable(doc.bag, class), doc.bag.deep, doc.list, doc.blank
    refresh { bag = { deep = { n = 2 }, new = 1 }, list = occ.array(), blank = { "a" } }
    assert.is_true(doc.bag == bag and bag.deep == deep and doc.list == list and doc.blank == blank)
    assert.equal(class, getmetatable(bag))
  end)

  it("keeps the elements that it recognises by content, by id or by place", function()
    local doc, refresh = read {
      queue = { { t = "a" }, { t = "b" }, { t = "c" } },
      mail = { { id = 1 }, { id = 2 }, { id = 3 } },
      slots = { { n = 1 }, { n = 2 } },
      twins = { { id = 1, n = 1 }, { id = 1, n = 2 } },
    }
    local first, expected = doc.mail[1], { doc.queue[2], doc.mail[3], doc.slots[2], doc.twins[2] }
    refresh {
      queue = { { t = "b" }, { t = "c" }, { t = "d" } },
      mail = { { id = 4 }, { id = 3, read = true } },
      slots = { { n = 1 }, { n = 5 } },
      twins = { { id = 1, n = 2 } },
    }
    for i, element in ipairs { doc.queue[1], doc.mail[2], doc.slots[2], doc.twins[1] } do
      assert.equal(expected[i], element)
    end
    assert.same({ id = 1 }, first)
  end)

  it("takes the stored types and order", function()
    local long, real = bson.int64(1), bson.double(1)
    local fields = { "s", bson.doc { "z", long, "a", real }, "list", bson.array { real, long } }
    local base = { s = { a = 1, z = 1 }, list = { 1, 1 } }
    check.bytes(fields, support.merge({ base = base, theirs = bson.doc(fields).bytes }).bytes)
  end)

  it("changes only one place of a table that is in it twice", function()
    local doc, refresh = read { a = { inner = { n = 1 } }, b = { inner = { n = 1 } } }
    local class = {}
    doc.b = setmetatable(doc.a, class)
    refresh { a = { inner = { n = 1 } }, b = { inner = { n = 2 } } }
    assert.equal(class, getmetatable(doc.b))
  end)

  it("assigns through a proxy", function()
    local doc, refresh = read { bag = { gold = 1, old = 1 } }
    local backing = doc.bag
    local bag = proxy(backing, backing)
    doc.bag = bag
    refresh { bag = { gold = 2, new = 1 } }
    assert.is_true(rawequal(doc.bag, bag) and next(bag) == nil)
    assert.same({ gold = 2, new = 1 }, backing)
  end)

  it("replaces a proxy that refuses or drops an assignment, and leaves it as it was", function()
    for _, newindex in ipairs { error, function() end, false } do
      local doc, refresh = read { a = 1, bag = { gold = 1, deep = { n = 1 } } }
      local backing = doc.bag
      local bag = proxy(backing, newindex or nil)
      doc.bag = bag
      refresh { a = 2, bag = { gold = 2, deep = { n = 1 } } }
      assert.is_true(backing.gold == 1 and next(bag) == nil and doc.bag.deep == backing.deep)
    end
  end)

  it("stays as it was if it is such a proxy itself", function()
    local backing = { a = { n = 1 }, b = 1 }
    local base, stored = occ.encode(backing), occ.encode { a = { n = 2 }, b = 2 }
    assert.equal("invalid", select(2, merge.into(coll, proxy(backing, error), base, stored)).kind)
    assert.same({ a = { n = 1 }, b = 1 }, backing)
  end)

  it("discards edits, also those that cannot be stored", function()
    local base = { n = occ.int64(1), bag = { gold = occ.double(1) } }
    for _, name in ipairs { "_occ", "extra", true } do
      local doc, refresh = read(base)
      local bag = doc.bag
      doc.n, bag.gold, doc[name] = 2, "text", 1
      bag.owner = name == true and doc or nil
      refresh(base, { discard = true })
      assert.equal(bag, doc.bag)
    end
  end)

  it("works at the greatest depth", function()
    local function nested(leaf)
      for _ = 2, 180 do
        leaf = { a = leaf }
      end
      return leaf
    end
    local case = { base = nested {}, mine = nested { m = 1 }, theirs = nested { t = 1 } }
    assert.equal(occ.encode(nested(occ.ordered("t", 1, "m", 1))), support.merge(case).bytes)
  end)
end)
