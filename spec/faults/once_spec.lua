local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"

local function increment(doc)
  doc.n = doc.n + 1
end

describe("once", function()
  local t

  before_each(function()
    t = db.open()
    t:put { _id = 1, n = 0, version = 1 }
  end)

  local function is_replayed(key, opts)
    opts = opts or {}
    opts.once = key
    local _, info = assert(t.coll:modify(1, increment, opts))
    return info.replayed
  end

  it("returns the current document for a repeat, without calling the function", function()
    assert.is_false(is_replayed("a"))
    assert(t.coll:modify(1, increment))
    local doc, info = assert(t.coll:modify(1, error, { once = "a" }))
    assert.same({ _id = 1, n = 2, version = 3 }, doc)
    assert.same({ true, false }, { info.replayed, info.changed })
    assert.equal(3, t:stored(1).version)
  end)

  it("remembers its keys, whatever writes come between", function()
    for _, key in ipairs { "a", "b", "c" } do
      assert.is_false(is_replayed(key))
      for _, coll in ipairs { t.coll, t:rival { receipts = 1 } } do
        local doc = assert(coll:modify(1, increment))
        local version = assert(coll:update_if(1, doc.version, { ["$inc"] = { n = 1 } }))
        assert(coll:replace_if(1, version, { n = 0 }))
      end
    end
    assert.is_true(is_replayed("a"))
    assert.is_false(is_replayed("d"))
    assert.is_true(is_replayed("b"))
    assert.is_true(is_replayed("a"))
  end)

  it("records the key of a no-op or a replacement, but not of a decline or an error", function()
    assert(t.coll:modify(1, function() end, { once = "no-op" }))
    local function replace(doc)
      return occ.replace(doc)
    end
    assert(t.coll:modify(1, replace, { once = "replacement" }))
    local function decline()
      return false
    end
    db.fails("aborted", t.coll:modify(1, decline, { once = "decline" }))
    assert.is_false(pcall(t.coll.modify, t.coll, 1, error, { once = "error" }))
    assert.same({ "no-op", "replacement" }, t:stored(1)._occ.once)
  end)

  it("refuses a delete, which could not remember it", function()
    local function delete()
      return occ.DELETE
    end
    db.fails("invalid", t.coll:modify(1, delete, { once = "a" }))
    assert.equal(1, t:stored(1).version)
  end)

  it("is checked before if_match", function()
    assert.is_false(is_replayed("a", { if_match = '"1"' }))
    assert.is_true(is_replayed("a", { if_match = '"1"' }))
    db.fails("conflict", t.coll:modify(1, increment, { once = "b", if_match = '"1"' }))
  end)

  it("is not fooled by a `from` that predates the key", function()
    local old = assert(t.coll:get(1))
    assert.is_false(is_replayed("a"))
    assert.is_true(is_replayed("a", { from = old }))
    assert.equal(1, t:stored(1).n)
  end)

  it("is stored with a document that it creates", function()
    t:remove(1)
    assert.is_false(is_replayed("a", { create = { n = 0 } }))
    assert.is_true(is_replayed("a", { create = { n = 0 } }))
    assert.same({ 1, 1 }, { t:stored(1).n, t:stored(1).version })
  end)

  it("treats a key as text", function()
    local keys = { "$version", "a\0b", ("é"):rep(128) }
    for _, key in ipairs(keys) do
      assert.is_false(is_replayed(key))
    end
    assert(t.coll:replace_if(1, 4, { n = 0 }))
    assert.same(keys, t:stored(1)._occ.once)
    assert.is_true(is_replayed("a\0b"))
    assert.is_false(is_replayed("a"))
    for _, key in ipairs { "", "\255", ("x"):rep(257) } do
      db.fails("invalid", t.coll:modify(1, increment, { once = key }))
    end
  end)

  it("applies once among racing clients", function()
    local tasks = {}
    for i = 1, 8 do
      local coll = db.connect(t.uri, { host = loop.host }):collection(t.name)
      tasks[i] = function()
        assert(coll:modify(2, increment, { once = "a", create = { n = 0 } }))
      end
    end
    loop.run(tasks)
    assert.equal(1, t:stored(2).n)
  end)
end)

describe("a repeat after an unknown result", function()
  local function open(receipts)
    local server = servers.shared_standalone()
    local t = db.open { server = server, proxy = true, collection = { receipts = receipts } }
    t:put { _id = 1, n = 0, version = 1 }
    return t, assert(t.coll:get(1))
  end

  local function lose(t, fault, call, ...)
    t.proxy:inject(fault, { commands = { "update" }, refuse = 60 })
    db.fails("unknown", t.coll[call](t.coll, ...))
    t.proxy:heal()
  end

  for fault, landed in pairs { cut_reply = true, late_request = false } do
    it("applies a once key once, after a " .. fault, function()
      local t = open(3)
      lose(t, fault, "modify", 1, increment, { once = "a", timeout = 0.4 })
      assert.equal(landed, select(2, assert(t.coll:modify(1, increment, { once = "a" }))).replayed)
      t.proxy:release()
      assert.equal(1, t:stored(1).n)
    end)
  end

  for fault, receipts in pairs { cut_reply = 3, late_request = 0 } do
    it("settles a held table's save first, after a " .. fault, function()
      local t, doc = open(receipts)
      doc.n = 1
      lose(t, fault, "save", doc, { timeout = 0.4 })
      assert.equal(1, doc.version)
      doc.later = true
      assert(t.coll:save(doc))
      t.proxy:release()
      assert.same({ _id = 1, n = 1, later = true, version = 3 }, doc)
      assert.same(doc, t.coll:get(1))
    end)
  end

  it("keeps a held table unknown, never in conflict with its own write", function()
    local t, doc = open(0)
    doc.n = 1
    lose(t, "cut_reply", "save", doc, { timeout = 0.4 })
    doc.later = true
    db.fails("unknown", t.coll:save(doc))
    db.fails("unknown", t.coll:save(doc))
    assert.same({ _id = 1, n = 1, version = 2 }, t:stored(1))
  end)

  it("gives a held table a conflict once a rival's receipt rules its save out", function()
    local t, doc = open(3)
    doc.n = 10
    lose(t, "late_request", "save", doc, { timeout = 0.4 })
    assert(t:rival({ receipts = 3 }):modify(1, increment))
    assert.equal(1, db.fails("conflict", t.coll:save(doc)).current.n)
    t.proxy:release()
    assert.equal(1, t:stored(1).n)
  end)
end)
