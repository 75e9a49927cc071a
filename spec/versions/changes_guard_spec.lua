-- The default guard: a write overwrites no value that it has not read.
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local occ = require "mongo_occ"
local polling = require "mongo_occ.host.polling"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local column = support.column

-- Another program's write, which leaves the version alone.
local GIFT = { ["$inc"] = { gold = 500 } }

local function open(collection, options)
  options = options or {}
  options.collection, options.random_start = collection, true
  local t = db.open(options)
  return t, assert(t.coll:insert { _id = 1, gold = 100, name = "ada" })
end

local function spend(doc)
  doc.gold = doc.gold - 30
end

-- Spends, while the gift arrives during the first run.
local function spend_beside_gift(t)
  local has_come
  return function(doc)
    if doc._id == 1 and not has_come then
      has_come = true
      t:update(1, GIFT)
    end
    spend(doc)
  end
end

describe("a change that leaves the version alone", function()
  for _, kind in ipairs { "counter", "timestamp", "date", "uuid" } do
    it("makes a save of that field a conflict, with a " .. kind, function()
      local t, doc = open { version = { type = kind } }
      t:update(1, GIFT)
      spend(doc)
      assert.same(t:stored(1), db.fails("conflict", t.coll:save(doc)).current)
      db.fails("conflict", t.client:save_atomically { doc })
      assert.equal(600, t:stored(1).gold)
    end)
  end

  -- stylua: ignore
  for name, call in pairs {
    modify = function(t, fn) return t.coll:modify(1, fn) end,
    ["a fair modify"] = function(t, fn) return t:rival({ fair = true }):modify(1, fn) end,
    modify_many = function(t, fn) return t.coll:modify_many({ 1, 2 }, fn) end,
    transact = function(t, fn) return t.client:transact({ { t.coll, 1 }, { t.coll, 2 } }, fn) end,
  } do
    it("makes " .. name .. " run again", function()
      local t = open()
      assert(t.coll:insert { _id = 2, gold = 0 })
      assert(call(t, spend_beside_gift(t)))
      assert.equal(570, t:stored(1).gold)
    end)
  end

  it("makes combined callers run again", function()
    local loop = polling.new()
    local t, ended = open(nil, { client = { host = loop } }), 0
    local fn = spend_beside_gift(t)
    for caller = 1, 8 do
      loop.spawn(function()
        assert(t.coll:modify(1, caller == 8 and fn or spend))
        ended = ended + 1
      end)
    end
    clock.wait_until("the callers", function()
      loop.poll()
      return ended == 8
    end)
    assert.equal(600 - 8 * 30, t:stored(1).gold)
    assert.is_true(t.client:stats().combined > 0)
  end)

  it("fails only its own document in a batch, which is still one write", function()
    local t = open(nil, { proxy = true })
    assert(t.coll:insert_many { { _id = 2, gold = 0 }, { _id = 3, gold = 0 } })
    local docs = assert(t.coll:get_many { 1, 2, 3 })
    for _, doc in ipairs(docs) do
      doc.gold, doc.title = 70, "Sir"
    end
    t:update(1, GIFT)
    t:remove(3)
    t.proxy:take_names()
    assert.same({ "conflict", false, "not_found" }, (support.kinds(t.coll:save_many(docs))))
    local writes = 0
    for _, command in ipairs(t.proxy:take_commands()) do
      writes = writes + ((command.name == "find" or command.is_copy) and 0 or 1)
    end
    assert.equal(1, writes)
    assert.same({ 600, 70 }, column(t:all(), "gold"))
  end)

  it("is kept by a save of other fields, and still guarded afterwards", function()
    local t, doc = open()
    doc.stats, doc.bag = { hp = 1, mp = 1, xp = 1 }, { { n = 1, k = "a" }, { n = 1, k = "b" } }
    assert(t.coll:save(doc))
    t:update(1, { ["$inc"] = { gold = 500, ["stats.hp"] = 1, ["bag.0.n"] = 1 } })
    doc.name, doc.stats.mp, doc.bag[2].n = "Ada", 5, 5
    assert(t.coll:save(doc))
    local stored = t:stored(1)
    assert.same({ 600, 2, 5 }, { stored.gold, stored.stats.hp, stored.stats.mp })
    assert.same({ 2, 5 }, column(stored.bag, "n"))
    spend(doc)
    db.fails("conflict", t.coll:save(doc))
  end)

  it("is merged like any other, at the second attempt", function()
    local t, doc = open { merge = { gold = "sum" }, attempts = 2 }
    t:update(1, GIFT)
    spend(doc)
    assert(t.coll:save(doc))
    assert.same({ 570, 570 }, { doc.gold, t:stored(1).gold })
    t:update(1, { ["$set"] = { name = "theirs" } })
    doc.name = "mine"
    assert.same({ "name" }, db.fails("conflict", t.coll:save(doc)).paths)
  end)

  it("is taken in by refresh", function()
    local t, doc = open()
    t:update(1, GIFT)
    doc.name = "Ada"
    assert(t.coll:refresh(doc))
    assert.same({ 600, "Ada" }, { doc.gold, doc.name })
  end)

  it("is seen by a modify that declines, or changes nothing, on an old table", function()
    local t, doc = open()
    t:update(1, GIFT)
    assert(t.coll:modify(1, function(player)
      player.gold = 100
    end, { from = doc }))
    assert.equal(100, t:stored(1).gold)
    doc = assert(t.coll:get(1))
    t:update(1, GIFT)
    assert(t.coll:modify(1, function(player)
      return player.gold > 100
    end, { from = doc }))
  end)

  it("is not deleted or replaced unseen", function()
    local function odd_name(doc)
      doc["a.b"] = 1 -- Only a replacement can store it.
    end
    local function many_paths(doc)
      for i = 1, 6000 do
        doc["k" .. i] = i
      end
    end
    for _, fn in ipairs {
      odd_name,
      many_paths,
      function()
        return occ.DELETE
      end,
      function()
        return occ.replace { name = "bob" }
      end,
    } do
      local t, doc = open()
      t:update(1, (fn == odd_name or fn == many_paths) and { ["$set"] = { title = "Sir" } } or GIFT)
      db.fails("exhausted", t.coll:modify(1, fn, { from = doc, attempts = 1 }))
      assert(t.coll:modify(1, fn, { attempts = 1 }))
    end
  end)

  it("that moves an array's items keeps an edit from landing on another item", function()
    for _, size in ipairs { 1, 2000 } do
      local t, doc = open()
      doc.bag = {}
      for i = 1, 3 do
        doc.bag[i] = { id = i, count = 1, text = ("x"):rep(size) }
      end
      assert(t.coll:save(doc))
      t:update(1, { ["$pop"] = { bag = -1 } })
      if size == 1 then
        t:update(1, { ["$push"] = { bag = { id = 4, count = 1, text = "x" } } })
      end
      doc.bag[1].count = 2
      db.fails("conflict", t.coll:save(doc))
    end
  end)

  it('is overwritten with guard = "version"', function()
    local t, doc = open { guard = "version" }
    t:update(1, GIFT)
    spend(doc)
    assert(t.coll:save(doc))
    assert.equal(70, t:stored(1).gold)
  end)

  it("is a conflict for a lease's save, which a rule settles", function()
    local t = open()
    local lease = assert(t.coll:acquire(1))
    t:update(1, { ["$set"] = { name = "theirs" } })
    lease.doc.name = "mine"
    assert.same({ "name" }, db.fails("conflict", lease:save()).paths)
    assert.equal("theirs", t:stored(1).name)
    assert(lease:release({ merge = { name = "mine" } }))
    assert.equal("mine", t:stored(1).name)
  end)
end)

describe("the old values in a filter", function()
  it("reach the deepest value that can be stored", function()
    for _, key in ipairs { 1, "a" } do
      local t, doc = open()
      local inner, path = doc, "deep"
      inner.deep = {}
      inner = inner.deep
      for _ = 3, 180 do
        inner[key] = {}
        inner, path = inner[key], path .. (key == 1 and ".0" or ".a")
      end
      inner.n, inner.text = 1, ("x"):rep(2000)
      assert(t.coll:save(doc))
      inner.n = 2
      assert(t.coll:save(doc))
      t:update(1, { ["$inc"] = { [path .. ".n"] = 1 } })
      inner.n = 4
      db.fails("conflict", t.coll:save(doc))
    end
  end)

  it("leave out the hidden field, where a turn or a trim is no change", function()
    local t, doc = open()
    t:update(1, { ["$set"] = { ["_occ.turn"] = { id = 1 } } })
    assert(t.coll:modify(1, function()
      return occ.DELETE
    end, { from = doc, attempts = 1 }))
  end)

  it("of a delete cover odd names, a thousand more, and names that a collation confuses", function()
    local t = db.open()
    t:command("create", t.name, "collation", { locale = "en", strength = 1 })
    local doc = { _id = 1, ["a.b"] = 0 / 0, ["$a"] = { ["$gt"] = 1 }, Z = 1, z = 1 }
    for i = 1, 1100 do
      doc["k" .. i] = i
    end
    local function delete()
      return occ.DELETE
    end
    for _, change in ipairs { { ["a.b"] = 1 }, { k1 = 0 }, { k999 = 0 }, { added = occ.null } } do
      local old = assert(t.coll:insert(doc))
      local merged = { ["$mergeObjects"] = { "$$ROOT", { ["$literal"] = change } } }
      t:update(1, { { ["$replaceWith"] = merged } })
      db.fails("exhausted", t.coll:modify(1, delete, { from = old, attempts = 1 }))
      assert(t.coll:modify(1, delete, { attempts = 1 }))
    end
  end)

  it("leave out a zero timestamp, which the server has replaced", function()
    local t = open()
    local doc = assert(t.coll:insert { _id = 2, at = occ.timestamp(0, 0) })
    doc.at = occ.timestamp(5, 5)
    assert(t.coll:save(doc))
  end)

  it("keep a late copy from landing after a conflict, though the value comes back", function()
    local t, doc = open(nil, { proxy = true })
    t:update(1, GIFT)
    spend(doc)
    t.proxy:inject("late_request", { commands = { "update", "bulkWrite" } })
    db.fails("conflict", t.coll:save(doc))
    t:update(1, { ["$set"] = { gold = 100 } })
    t.proxy:release()
    assert.equal(100, t:stored(1).gold)
  end)
end)

support.on_one_runtime(describe, "large old values", function()
  it("are left out where they do not fit, and the others stay", function()
    local t, doc = open({ timeout = 60 }, { server = servers.shared_standalone() })
    doc.list = { ("x"):rep(12 * 2 ^ 20), 1 }
    assert(t.coll:save(doc))
    t:update(1, GIFT)
    doc.gold, doc.list[1] = 70, ("y"):rep(12 * 2 ^ 20)
    db.fails("conflict", t.coll:save(doc))
    doc["a.b"] = 1
    db.fails("conflict", t.coll:save(doc))
    t:update(1, { ["$set"] = { gold = 100 } })
    assert(t.coll:save(doc))
  end)

  it("can be 12 MiB, where that fits", function()
    local t, doc = open({ timeout = 60 }, { server = servers.shared_standalone() })
    doc.text = ("x"):rep(12 * 2 ^ 20)
    assert(t.coll:save(doc))
    t:update(1, { ["$set"] = { text = "theirs" } })
    doc.text = nil
    db.fails("conflict", t.coll:save(doc))
  end)
end)
