local clock = require "spec.support.clock"
local db = require "spec.support.db"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local column, increment = support.column, support.increment

local INC = { ["$inc"] = { n = 1 } }
local TAGS = { timestamp = '^"%d+"$', date = '^"%d+"$', uuid = '^"' .. ("%x"):rep(32) .. '"$' }

-- Each takes a current document, adds one to `n`, and returns the new version.
local WRITES = {
  function(coll, doc)
    return coll:update_if(1, doc.rev, INC)
  end,
  function(coll, doc)
    return coll:replace_if(1, doc.rev, { n = doc.n + 1 })
  end,
  function(coll, doc)
    return assert(coll:find_and_modify_if(1, doc.rev, INC, { returning = "after" })).rev
  end,
  function(coll, doc)
    assert.same(doc, coll:find_and_modify_if(1, doc.rev, INC))
    return coll:get(1).rev
  end,
  function(coll, doc)
    increment(doc)
    return assert(coll:save(doc)).rev
  end,
  function(coll, doc)
    doc.n, doc["a.b"] = doc.n + 1, doc.n
    return assert(coll:save(doc)).rev
  end,
  function(coll, doc)
    increment(doc)
    assert(coll:save_many { doc, support.edited(coll, { 2 })[1] })
    return doc.rev
  end,
  function(coll, doc)
    return assert(coll:modify(1, increment, { from = doc })).rev
  end,
  function(coll, doc)
    return assert(coll:modify(1, function()
      return occ.replace { n = doc.n + 1 }
    end, { if_match = coll:etag(doc) })).rev
  end,
  function(coll)
    return assert(coll:modify_many({ 1, 2 }, increment))[1].rev
  end,
}

for _, kind in ipairs { "timestamp", "date", "uuid" } do
  describe("a " .. kind .. " version", function()
    local function open(options, receipts)
      options = options or {}
      options.collection = { version = { type = kind, field = "rev" }, receipts = receipts }
      return db.open(options)
    end

    local function check_advanced(t, old, new)
      assert.equal(kind, new.type)
      assert.equal(t:stored(1).rev, new)
      assert.is_true(kind == "uuid" and old ~= new or old < new)
    end

    for server, receipts in pairs { shared_standalone = 0, shared_replica_set = 3 } do
      it("goes through every call on a " .. server:sub(8), function()
        local t = open({ server = servers[server]() }, receipts)
        local first = assert(t.coll:insert { _id = 1, n = 0 })
        assert.equal(t:stored(1).rev, first.rev)
        db.fails("exists", t.coll:insert { _id = 1 })
        assert(t.coll:modify(2, increment, { create = { n = 0 } }))
        for i, write in ipairs(WRITES) do
          local doc = assert(t.coll:get(1))
          local old = doc.rev
          check_advanced(t, old, assert(write(t.coll, doc)))
          assert.equal(i, t:stored(1).n)
          db.fails("conflict", t.coll:update_if(1, old, INC))
        end
        db.fails("conflict", t.coll:save(first))
        db.fails("conflict", t.coll:replace_if(1, first.rev, {}))
        db.fails("conflict", t.coll:delete_if(1, first.rev))
        assert(t.coll:delete_if(1, t:stored(1).rev))
        assert(t.coll:modify(2, function()
          return occ.DELETE
        end))
        assert.same({}, t:all())
      end)
    end

    it("goes through transactions, and stays on what was only read", function()
      local t = open()
      local old, read = t.coll:insert({ _id = 1, n = 0 }).rev, t.coll:insert { _id = 2 }
      t:put { _id = 4 }
      local entries = { { t.coll, 1 }, { t.coll, 2 }, { t.coll, 3, create = {} }, { t.coll, 4 } }
      local docs = assert(t.client:transact(entries, increment))
      check_advanced(t, old, docs[1].rev)
      assert.same({ docs[1], read, docs[3], { _id = 4 } }, t:all())
      docs[1].n, docs[3].n, docs[4].n = 5, 5, 5
      assert(t.client:save_atomically(docs))
      assert.same(docs, t:all())
    end)

    it("is given to a document that has none, by one first writer", function()
      local t = open()
      t:put { _id = 1, n = 0 }
      local late = support.edited(t.coll, { 1 })[1]
      assert.equal(kind, assert(t.coll:update_if(1, occ.UNVERSIONED, INC)).type)
      db.fails("conflict", t.coll:save(late))
    end)

    it("has an entity tag", function()
      local t = open()
      local doc = assert(t.coll:insert { _id = 1, n = 0 })
      local tag = t.coll:etag(doc)
      assert.matches(TAGS[kind], tag)
      assert.equal(tag, t.coll:etag(doc.rev))
      assert(t.coll:modify(1, increment, { if_match = '"x", W/' .. tag }))
      db.fails("conflict", t.coll:modify(1, increment, { if_match = tag }))
    end)

    it("comes back exact when receipts settle a lost reply", function()
      local t = open({ proxy = true, uri = { retryWrites = false } }, 3)
      local function lose_reply()
        t.proxy:inject("cut_reply", { commands = { "insert", "update", "findAndModify" } })
      end
      lose_reply()
      local doc = assert(t.coll:insert { _id = 1, n = 0 })
      assert.equal(t:stored(1).rev, doc.rev)
      -- Only a timestamp has to be learnt from the server.
      local writes = kind == "timestamp" and { 1, 2, 5 } or { 1 }
      for _, i in ipairs(writes) do
        doc = assert(t.coll:get(1))
        local old = doc.rev
        lose_reply()
        check_advanced(t, old, assert(WRITES[i](t.coll, doc)))
      end
      assert.same({ #writes, #writes + 1 }, { t:stored(1).n, t.proxy:faults().total })
    end)

    it("is unknown after a lost reply without receipts", function()
      local t = open { proxy = true, uri = { retryWrites = false } }
      assert(t.coll:insert { _id = 1, n = 0 })
      t.proxy:inject("cut_reply", { commands = { "update", "findAndModify" } })
      db.fails("unknown", t.coll:modify(1, increment))
      assert.equal(1, t:stored(1).n)
    end)

    it("cannot be given as a number", function()
      assert.error_matches(function()
        open().coll:update_if(1, 1, INC)
      end, "must be a " .. kind)
    end)
  end)
end

describe("a date version", function()
  it("advances by a millisecond when it is ahead of the clock", function()
    local t = db.open { collection = { version = { type = "date" } } }
    t:put { _id = 1, n = 0, version = occ.date_ms(4e12) }
    assert.equal(4e12 + 1, t.coll:modify(1, increment).version.ms)
  end)
end)

describe("a timestamp version", function()
  local SETTINGS = { version = { type = "timestamp" } }

  it("does not repeat after a delete and a new insert", function()
    local t = db.open { collection = SETTINGS }
    local old = assert(t.coll:insert { _id = 1 }).version
    assert(t.coll:delete_if(1, old))
    assert.is_true(old < assert(t.coll:insert { _id = 1 }).version)
  end)

  it("comes back exact for each document when receipts settle a lost commit", function()
    local t = db.open { proxy = true, collection = { version = SETTINGS.version, receipts = 3 } }
    local docs = { t.coll:insert { _id = 1 }, (t.coll:insert { _id = 2 }) }
    docs[1].n, docs[2].n = 1, 2
    t.proxy:inject("swallow_reply", { commands = { "commitTransaction" } })
    assert(t.client:save_atomically(docs, { timeout = 3 }))
    assert.same(column(t:all(), "version"), column(docs, "version"))
  end)

  support.on_one_runtime(describe, "on a secondary", function()
    it("is the primary's", function()
      local set = servers.replica_set(2) -- A majority is both.
      local t = db.open { server = set, collection = SETTINGS, client = { timeout = 60 } }
      local docs = {}
      for id = 1, 3 do
        docs[id] = assert(t.coll:insert { _id = id, n = 0 })
      end
      docs[2].n, docs[3]["a.b"] = 1, 1
      assert(t.coll:save_many(docs))
      local function hash_on(node)
        local command = occ.ordered("dbHash", 1, "collections", { t.name })
        return assert(db.connect(node:uri(t.database)):command(command)).collections[t.name]
      end
      assert(clock.poll(function()
        local hash = hash_on(set.nodes[1]) -- Nil where the collection has not arrived yet.
        return hash and hash == hash_on(set.nodes[2])
      end, 30))
      assert.same(docs, t:all())
    end)
  end)
end)
