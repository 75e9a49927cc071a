-- A standalone shows writes that a crash would undo. Reads must not hand those out.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local scope = require "spec.support.scope"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

-- The longest that the server can be made to wait before it writes its journal by itself.
local LAZY = { "--journalCommitInterval", 500 }

local function add_unjournaled(t, id, amount)
  local statement = { q = { _id = id }, u = { ["$inc"] = { gold = amount, version = 1 } } }
  t:command("update", t.name, "updates", { statement })
end

local function first(list)
  return assert(list)[1]
end

-- Each way in which a version reaches the program.
local READS = {
  get = function(t)
    return t.coll:get(1)
  end,
  get_many = function(t)
    return first(t.coll:get_many { 1, 2 })
  end,
  ["get with fields"] = function(t)
    return t.coll:get(1, { fields = { "gold" } })
  end,
  find = function(t)
    return first(t.coll:find {})
  end,
  scan = function(t)
    return t.coll:scan()()
  end,
  aggregate = function(t)
    return first(t.coll:aggregate { { ["$match"] = { _id = 1 } } })
  end,
  cursor = function(t)
    return t.client:cursor(occ.ordered("find", t.name))()
  end,
  command = function(t)
    return assert(t.client:command(occ.ordered("find", t.name))).cursor.firstBatch[1]
  end,
  ["failure.current"] = function(t)
    return db.fails("conflict", t.coll:update_if(1, 77, { ["$inc"] = { gold = 1 } })).current
  end,
  ["modify that declines"] = function(t)
    local function show(doc)
      return nil, doc
    end
    return db.fails("aborted", t.coll:modify(1, show)).reason
  end,
}

-- Since the last call.
local function flushes(t)
  return select(2, table.concat(t.proxy:take_names()):gsub("flush", ""))
end

support.on_one_runtime(describe, "a read on a standalone", function()
  it("survives kill -9, so that no later write repeats its version", function()
    local t = db.open { server = servers.standalone(LAZY) }
    t:put { _id = 1, gold = 100, version = 1 }
    assert(t.coll:update(1, { ["$set"] = { name = "ada" } }))
    add_unjournaled(t, 1, 1)
    local doc = assert(t.coll:get(1))
    t.server:kill()
    t.server:restart()
    assert(t:rival():update(1, { ["$inc"] = { paid = 500 } }, { timeout = 30 }))

    local opts = { timeout = 30, if_match = t.coll:etag(doc) }
    db.fails("conflict", t.coll:modify(1, function() end, opts))
    db.fails("conflict", t.coll:update_if(1, doc.version, { ["$set"] = { paid = 0 } }))
    doc.level = 2
    db.fails("conflict", t.coll:save(doc))
    assert.same({ 101, 500 }, { t:stored(1).gold, t:stored(1).paid })
  end)

  local function open(uri)
    local t = db.open { server = servers.shared_standalone(), proxy = true, uri = uri }
    t:put({ _id = 1, gold = 100, version = 1 }, { _id = 2, gold = 100, version = 1 })
    return t
  end

  it("waits for the journal, however it hands out a version", function()
    local t = open()
    for name, read in pairs(READS) do
      add_unjournaled(t, 1, 1)
      assert.equal(t:stored(1).version, assert(read(t)).version, name)
      assert.is_true(flushes(t) > 0, name)
    end
  end)

  it("is tried again if its flush is cut off, but a cursor does not skip a batch", function()
    local t = open()
    t.proxy:inject("cut_request", { commands = { "flush" } })
    assert(t.coll:get(1))
    assert.same({ "find", "flush", "find", "flush" }, t.proxy:take_names())

    local cursor = t.client:cursor(occ.ordered("find", t.name, "batchSize", 1))
    assert.equal(1, cursor()._id)
    t.proxy:inject("cut_request", { commands = { "flush" } })
    assert.is_false((pcall(cursor)))
  end)

  it("shares one flush, and needs none for a document that it knows to be safe", function()
    local t = open()
    assert(t.coll:get_many { 1, 2 })
    assert(t.coll:get(1))
    assert.equal(1, flushes(t))
    db.fails("not_found", t.coll:get(3))
    assert.equal(1, flushes(t))
  end)

  it("needs none for what this process wrote last", function()
    local t = open()
    assert(t.coll:insert { _id = 3, n = 0 })
    assert(t.coll:modify(3, support.increment))
    assert(t.coll:modify(3, support.increment))
    assert.equal(0, flushes(t))
  end)

  it("does not wait if the URI sets w", function()
    local t = open { w = 1 }
    assert(t.coll:get(1))
    assert.equal(0, flushes(t))
  end)

  it("creates nothing, and works on a view", function()
    local t = open()
    local missing, view = db.unique_name(), db.unique_name()
    db.fails("not_found", t.client:collection(missing):get(1))
    assert.same({}, t:command("listCollections", 1, "filter", { name = missing }).cursor.firstBatch)
    t:command("create", view, "viewOn", t.name, "pipeline", occ.array())
    assert.equal(100, assert(t.client:collection(view):get(1)).gold)
    assert.equal(2, #t:all())
  end)

  it("goes on while a backup locks the server", function()
    local t = open()
    assert(t.server:admin("fsync", 1, "lock", true))
    scope.defer(function()
      assert(t.server:admin("fsyncUnlock", 1))
    end)
    assert.equal(100, assert(t.coll:get(1)).gold)
  end)

  it("flushes with either right to write, and works with neither", function()
    local t = db.open { server = servers.secured() }
    t:put { _id = 1, gold = 100, version = 1 }
    local function journal_waits()
      local counts = t.server:admin("serverStatus", 1).metrics.commands
      return counts.update.total + counts.delete.total - counts.update.failed - counts.delete.failed
    end
    for name, expected in pairs { find = 0, update = 1, remove = 1 } do
      local resource = { db = t.database, collection = t.name }
      local rights = { { resource = resource, actions = { "find", name } } }
      assert(t.server:admin("createRole", name, "privileges", rights, "roles", occ.array()))
      assert(t.server:admin("createUser", name, "pwd", name, "roles", { name }))
      local client = db.connect(t.server:uri(t.database, { user = name, password = name }))
      add_unjournaled(t, 1, 1)
      local before = journal_waits()
      assert(client:collection(t.name):get(1))
      assert.equal(expected, journal_waits() - before, name)
    end
  end)
end)
