-- An error that proves that nothing was written is not left as `unknown`, and no other is believed.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local scope = require "spec.support.scope"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local ADD = { ["$inc"] = { n = 1 } }

local function withhold_majority(t)
  assert(t.server:admin("configureFailPoint", "disableSnapshotting", "mode", "alwaysOn"))
  scope.defer(function()
    assert(t.server:admin("configureFailPoint", "disableSnapshotting", "mode", "off"))
  end)
end

local function refusals(start_server)
  for name, code in pairs { ["no right to write"] = 13, ["too many sessions"] = 261 } do
    it("a command that is turned away for " .. name .. " is not written", function()
      local t = db.open { server = start_server() }
      support.seed(t, 1)
      t:fail_command({ failCommands = { "update", "delete" }, errorCode = code }, "alwaysOn")
      assert.equal(code, db.fails("server", t.coll:update_many(occ.ALL, ADD)).code)
      assert.equal(code, db.fails("server", t.coll:delete_many(occ.ALL)).code)
      assert.equal(code, db.fails("server", t.coll:update_if(1, 1, ADD)).code)
    end)
  end

  it("a statement that makes no sense is not written", function()
    local t = db.open { server = start_server() }
    support.seed(t, 1)
    local unknown_expression = { { ["$set"] = { n = { ["$plus"] = { 1, 2 } } } } }
    db.fails("server", t.coll:delete_many { n = { ["$above"] = 1 } })
    db.fails("server", t.coll:update_many(occ.ALL, unknown_expression))
    db.fails("server", t.coll:update(1, unknown_expression))
    db.fails("server", t.coll:update_if(1, 1, unknown_expression))
  end)

  it("a conflict of paths is unknown if it shows only at a later document", function()
    local t = db.open { server = start_server() }
    t:put({ _id = 1, a = { 1 }, version = 1 }, { _id = 2, a = { 5 }, version = 1 })
    db.fails("server", t.coll:update_many(occ.ALL, { ["$set"] = { a = 1 }, ["$inc"] = { a = 1 } }))
    local both = { ["$set"] = { ["a.$[i]"] = 7, ["a.$[j]"] = 8 } }
    local filters = { { i = { ["$gt"] = 0 } }, { j = { ["$gt"] = 3 } } }
    db.fails("unknown", t.coll:update_many(occ.ALL, both, { array_filters = filters }))
    assert.same({ 7 }, t:stored(1).a)
  end)

  it("a document that an index refuses is not written", function()
    local t = db.open { server = start_server() }
    assert(t.coll:create_index { at = "2dsphere" })
    assert(t.coll:create_index(occ.ordered("a", 1, "b", 1)))
    db.fails("server", t.coll:insert { at = "nowhere" })
    db.fails("server", t.coll:insert { a = { 1, 2 }, b = { 3, 4 } })
  end)
end

describe("on a replica set,", function()
  refusals(servers.shared_replica_set)

  it("a caller's command is unknown if the server broke down in it", function()
    local t = db.open()
    t:fail_command { failCommands = { "create" }, errorCode = 8 }
    db.fails("unknown", t.client:command { create = t.name })
  end)

  it("create_index outlasts an election", function()
    local t = db.open()
    t:fail_command({ failCommands = { "createIndexes" }, errorCode = 10107 }, { times = 2 })
    assert.equal("gold_1", assert(t.coll:create_index { gold = 1 }))
    assert.equal(2, #t:command("listIndexes", t.name).cursor.firstBatch)
  end)

  it("create_index stays unknown if no repeat is answered", function()
    local t = db.open { proxy = true }
    t.proxy:inject("cut_reply", { commands = { "createIndexes" }, fraction = 1 })
    db.fails("unknown", t.coll:create_index({ gold = 1 }, { timeout = 0.3 }))
  end)

  it("a rival's write that may yet be rolled back is no conflict", function()
    local t = db.open()
    local doc = support.edited(t.coll, support.seed(t, 1))[1]
    withhold_majority(t)
    local hasty = db.connect(t.server:uri(t.database, { w = 1 })):collection(t.name)
    assert(hasty:update(1, ADD))
    assert(hasty:insert { _id = 2 })
    local impatient = db.connect(t.server:uri(t.database, { wTimeoutMS = 20 })):collection(t.name)
    local function check(call, ...)
      local _, message, failure = impatient[call](impatient, ...)
      -- A copy can be under way at the deadline.
      assert(failure.kind == "unavailable" or failure.kind == "unknown", message)
    end
    check("save", doc, { timeout = 0.3 })
    check("insert", { _id = 2 }, { timeout = 0.3 })
  end)

  it("a commit is repeated with a majority, though the URI has w=1", function()
    local t = db.open { proxy = true, uri = { w = 1 } }
    support.seed(t, 1)
    withhold_majority(t)
    assert(t.client:transact({ { t.coll, 1 } }, support.increment))
    t.proxy:inject("cut_reply", { commands = { "commitTransaction" } })
    db.fails("unknown", t.client:transact({ { t.coll, 1 } }, support.increment, { timeout = 0.7 }))
  end)
end)

support.on_one_runtime(describe, "through mongos,", function()
  refusals(servers.shared_cluster)

  it("a commit that fails in a way that the library does not know is asked about", function()
    local t = db.open { server = servers.shared_cluster(), proxy = true }
    support.seed(t, 1)
    t:fail_command { failCommands = { "commitTransaction" }, errorCode = 5 }
    assert(t.client:transact({ { t.coll, 1 } }, support.increment))
    assert.equal(1, t:stored(1).n)
  end)
end)
