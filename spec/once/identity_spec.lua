-- Which calls are the same request, and that a repeat can always be told so.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local read = require "mongo_occ.store.read"
local support = require "spec.once.support"
local write = require "mongo_occ.store.write"

local ADA, ONCE = occ.where("name", "ada"), { once = "order-1" }

describe("a once key", function()
  local t

  local function open()
    t = db.open { uri = support.QUICK }
  end

  local function fill()
    t:put({ _id = 1, n = 0, version = 1 }, { _id = 2, name = "ada", n = 0, version = 1 })
    local index = { key = { name = 1 }, name = "name", unique = true, sparse = true }
    t:command("createIndexes", t.name, "indexes", { index })
  end

  local function pay(key, create, fn)
    return t.client:transact({ { t.coll, 1 }, { t.coll, key, create = create } }, function(a, b)
      a.n, b.n = a.n + 1, b.n + 1
      if fn then
        fn(b)
      end
    end, ONCE)
  end

  local function is_replayed(...)
    return select(2, assert(...)).replayed
  end

  local function drop_name(doc)
    doc.name = nil
  end

  -- Another write lands before each use of a module's function.
  local function keep_busy(module, name)
    local original = module[name]
    module[name] = function(...)
      t:update(1, { ["$inc"] = { version = 1 } })
      return original(...)
    end
    finally(function()
      module[name] = original
    end)
  end

  before_each(open)

  it("of a transaction is no replay for a call on one of its documents", function()
    fill()
    assert(pay(2))
    for name, call in pairs(support.calls) do
      assert.is_true(db.fails("invalid", call(t.coll, ONCE)).reused, name)
    end
  end)

  it("knows a transaction's documents by any key", function()
    fill()
    assert(pay(ADA))
    assert.is_true(is_replayed(pay(2)))
  end)

  it("is reused if a where key now finds another document", function()
    fill()
    assert(pay(ADA))
    t:update(2, { ["$set"] = { name = "eve" } })
    t:put { _id = 3, name = "ada", n = 0, version = 1 }
    assert.is_true(db.fails("invalid", pay(ADA)).reused)
  end)

  it("knows the document that a transaction created, also when it has gone", function()
    fill()
    local bob = occ.where("name", "bob")
    local id = assert(pay(bob, { n = 0 }))[2]._id
    assert.is_true(is_replayed(pay(bob, { n = 0 })))
    assert.is_true(is_replayed(pay(id)))
    t:remove(id)
    assert.is_true(is_replayed(pay(bob, { n = 0 })))
    assert.is_true(db.fails("invalid", pay(occ.where("name", "cy"), { n = 0 })).reused)
  end)

  for name, fn in pairs { deleted = occ.delete, renamed = drop_name } do
    it("replays a transaction that " .. name .. " what its where key found", function()
      fill()
      assert(pay(ADA, nil, fn))
      assert.is_true(is_replayed(pay(ADA, nil, fn)))
    end)
  end

  it("replays a transaction beside a busy document", function()
    fill()
    assert(pay(2))
    keep_busy(read, "many")
    local docs, info = assert(pay(2))
    assert.same({ true, 1, 1, 1 }, { info.replayed, info.attempts, docs[1].n, docs[2].n })
  end)

  it("differs by case in a busy document, whatever the collation", function()
    t:command("create", t.name, "collation", { locale = "en", strength = 2 })
    fill()
    assert(support.calls.update(t.coll, { once = "Key" }))
    keep_busy(write, "send")
    assert.equal(2, assert(support.calls.update(t.coll, { once = "key", timeout = 2 })).n)
  end)

  it("is refused where its repeat could not find the document", function()
    fill()
    local function refused(...)
      assert.matches("_id", db.fails("invalid", ...).message)
    end
    local before = t:all()
    for _, key in ipairs { ADA, occ.where("name", "bob") } do
      refused(t.coll:modify(key, drop_name, { once = "a", create = {} }))
      refused(t.client:transact({ { t.coll, key, create = {} } }, drop_name, ONCE))
      for _, change in ipairs {
        { ["$unset"] = { name = true } },
        { ["$set"] = { name = "eve" } },
        { ["$rename"] = { n = "name" } },
      } do
        refused(t.coll:update(key, change, { once = "a", create = {} }))
      end
    end
    assert.same(before, t:all())
    assert(t.coll:update(ADA, { ["$set"] = { name = "ada", names = 1 } }, ONCE))
  end)

  it("goes to a document that a transaction only reads, if no other could be found", function()
    fill()
    for _, is_repeat in ipairs { false, true } do
      local entries = { { t.coll, ADA, create = {} }, { t.coll, 1 } }
      assert.equal(is_repeat, is_replayed(t.client:transact(entries, drop_name, ONCE)))
    end
  end)
end)
