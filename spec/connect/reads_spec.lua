-- The concerns that a URI asks for, and cursors on a server that is busy.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"

local function drain(cursor)
  local ids = {}
  for doc in cursor do
    ids[#ids + 1] = doc._id
  end
  return ids
end

-- The commands on the spec's collection that the server ran meanwhile.
local function profiled(t, work)
  t:command("profile", 2)
  local ok, problem = pcall(work)
  t:command("profile", 0)
  assert(ok, problem)
  local commands, filter = {}, { appName = t.app_name, ns = "test." .. t.name }
  for entry in t.other_client:cursor(occ.ordered("find", "system.profile", "filter", filter)) do
    commands[#commands + 1] = entry.command
  end
  return commands
end

local function levels(t, work)
  local found = {}
  for i, command in ipairs(profiled(t, work)) do
    found[i] = command.readConcern and command.readConcern.level or "none"
  end
  return found
end

describe("readConcernLevel", function()
  for _, level in ipairs { "majority", "linearizable" } do
    it(level .. " holds for every kind of read, with w=1 too", function()
      local t = db.open { uri = { readConcernLevel = level, w = 1 } }
      t:put { _id = 1, version = 1 }
      local used = levels(t, function()
        assert(t.coll:get(1))
        assert(t.coll:find {})
        assert(t.coll:count())
        assert(t.client:command { count = t.name })
        assert.same({ 1 }, drain(t.client:cursor { find = t.name }))
      end)
      assert.same({ level, level, level, level, level }, used)
    end)
  end

  it("gives way to a collection's, a call's or a command's own", function()
    local t = db.open { uri = { readConcernLevel = "linearizable" } }
    t:put { _id = 1, version = 1 }
    local used = levels(t, function()
      assert(t.client:collection(t.name, { linearizable = false }):get(1))
      assert(t.coll:get(1, { linearizable = false }))
      assert(t.client:command(occ.ordered("count", t.name, "readConcern", { level = "local" })))
    end)
    assert.same({ "majority", "majority", "local" }, used)
  end)

  it("linearizable needs nothing more of a standalone", function()
    local uri = { readConcernLevel = "linearizable" }
    local t = db.open { uri = uri, server = servers.shared_standalone() }
    t:put { _id = 1, version = 1 }
    assert(t.coll:get(1))
    assert.same({ 1 }, drain(t.client:cursor { find = t.name }))
  end)
end)

describe("safe=true", function()
  it("does not lower the write concern", function()
    local t = db.open { uri = { safe = true } }
    local commands = profiled(t, function()
      assert(t.coll:insert { _id = 1 })
    end)
    assert.equal("majority", commands[1].writeConcern.w)
  end)
end)

describe("a getMore that a busy server turns away", function()
  local t, ids

  local function refuse(labels)
    local fault = { failCommands = { "getMore" }, errorCode = 462, errorLabels = labels }
    t:fail_command(fault, { times = 3 })
  end

  before_each(function()
    t, ids = db.open { proxy = true }, { 1, 2, 3, 4, 5, 6 }
    for _, id in ipairs(ids) do
      t:put { _id = id }
    end
  end)

  it("is repeated, and no document is skipped", function()
    refuse { "SystemOverloadedError", "RetryableError" }
    assert.same(ids, drain(t.client:cursor(occ.ordered("find", t.name, "batchSize", 2))))
  end)

  it("does not make find start again", function()
    for _, id in ipairs(ids) do -- Together they need a second batch.
      t:update(id, { ["$set"] = { filler = ("x"):rep(3 * 1024 * 1024) } })
    end
    refuse { "SystemOverloadedError", "RetryableError" }
    assert.equal(#ids, #assert(t.coll:find {}))
    assert.same({ "find", "getMore", "getMore", "getMore", "getMore" }, t.proxy:take_names())
  end)

  it("is not repeated without the server's word that it did not run", function()
    refuse { "SystemOverloadedError" }
    assert.error_matches(function()
      drain(t.client:cursor(occ.ordered("find", t.name, "batchSize", 2)))
    end, "462")
  end)
end)
