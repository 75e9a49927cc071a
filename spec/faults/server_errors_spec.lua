local calls = require "spec.faults.support.calls"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local occ = require "mongo_occ"
local scope = require "spec.support.scope"
local servers = require "spec.support.servers"

local INC = { ["$inc"] = { n = 1 } }
-- The server is then never asked what became of a write, as with a standalone.
local NO_TICKETS = { retryWrites = false }
local TIMED_OUT = { code = 64, errmsg = "waiting for replication timed out" }

local function increment(doc)
  doc.n = doc.n + 1
end

local function switch_on(server, fail_point)
  assert(server:admin("configureFailPoint", fail_point, "mode", "alwaysOn"))
  scope.defer(function()
    assert(server:admin("configureFailPoint", fail_point, "mode", "off"))
  end)
end

describe("every call that the server fails once", function()
  -- A server has one fail point, so each call starts when the last one has used it up.
  local function check(server, data, expect, uri)
    local t = db.open { server = server, uri = uri, client = { host = loop.host } }
    local cases = calls.cases(t, function()
      return t.client
    end)
    data.failCommands, data.appName = calls.COMMANDS, t.app_name
    t:fail_command(data, "off")
    for _, case in ipairs(cases) do
      assert(server:admin("configureFailPoint", "failCommand", "mode", { times = 1 }, "data", data))
      calls.run(case, 30)
    end
    assert.equal("", calls.surprises(t, cases, expect))
    return cases
  end

  -- Looking for a receipt that is not there takes a while, so these run on one call of each kind.
  local function check_one(data, receipts, call, ...)
    local t = db.open { uri = NO_TICKETS, collection = { receipts = receipts } }
    t:put { _id = 1, n = 0, version = 1 }
    data.failCommands = calls.COMMANDS
    t:fail_command(data)
    return t, t.coll[call](t.coll, ...)
  end

  it("is not written, and not sent again, after a refusal", function()
    local cases = check(servers.shared_replica_set(), { errorCode = 2 }, function()
      return "server", 0
    end)
    assert.equal(2, cases[1].failure.code)
  end)

  it("succeeds once after a write concern error, or any error that proves nothing", function()
    local faults = { { writeConcernError = TIMED_OUT }, { errorCode = 50 }, { errorCode = 8 } }
    for _, data in ipairs(faults) do
      check(servers.shared_replica_set(), data, calls.all_land)
    end
  end)

  it("is unknown after a write concern error with retryWrites=false, but for receipts", function()
    local data = { writeConcernError = TIMED_OUT }
    check(servers.shared_replica_set(), data, calls.after_unheard_write, NO_TICKETS)
  end)

  for name, code in pairs { transient = 50, unclassified = 8 } do
    it(("is in doubt after an error that is %s"):format(name), function()
      local t, doc, info = check_one({ errorCode = code }, 0, "modify", 1, increment)
      assert.same({ 1, 1, 1 }, { doc.n, info.attempts, t:stored(1).n })

      local failure =
        db.fails("unknown", select(2, check_one({ errorCode = code }, 0, "insert", {})))
      assert.equal(code, failure.code)
      db.fails("unknown", select(2, check_one({ errorCode = code }, 0, "delete_if", 1, 1)))
    end)
  end

  it("is sent again, even an insert, when a secondary turned it away", function()
    local t = db.open { uri = { retryWrites = false } }
    t:fail_command { failCommands = { "insert" }, errorCode = 10107 }
    assert(t.coll:insert { _id = 1 })
    assert.equal(1, t:stored(1).version)
  end)

  it("is in doubt when the server closes the connection", function()
    local t = db.open { server = servers.shared_standalone() }
    t:fail_command { failCommands = { "insert" }, closeConnection = true }
    assert.equal(7, db.fails("unknown", t.coll:insert { _id = 7 }).key)
    assert.is_nil(t:stored(7))
  end)
end)

describe("a doubt", function()
  for name, code in pairs { refusal = 2, ["step-down"] = 10107 } do
    it(("outlives a %s that meets each repeat"):format(name), function()
      local t = db.open { proxy = true }
      t:put { _id = 1, n = 0, version = 1 }
      t.proxy:inject("cut_reply", { commands = { "delete" } })
      t:fail_command({ failCommands = { "delete" }, errorCode = code }, { skip = 1 })
      db.fails("unknown", t.coll:delete_if(1, 1, { timeout = 1 }))
      assert.is_true(#t.proxy:take_names() > 1)
      assert.is_nil(t:stored(1))
    end)
  end

  it("is raised by a statement's own error only if the server broke down", function()
    local t = db.open()
    t:put { _id = 1, n = "text", version = 1 }
    assert.equal(14, db.fails("server", t.coll:update_if(1, 1, INC)).code)
    switch_on(t.server, "failAllUpdates")
    assert.equal(1, db.fails("unknown", t.coll:update_if(1, 1, INC, { timeout = 1 })).code)
  end)

  it("is not settled by a receipt that could still be rolled back", function()
    local t = db.open { collection = { receipts = 2 }, uri = { w = "majority", wTimeoutMS = 50 } }
    t:put { _id = 1, n = 0, version = 1 }
    switch_on(t.server, "disableSnapshotting")
    db.fails("unknown", t.coll:modify(1, increment, { timeout = 1 }))
    assert.same({ 1, 0 }, { t:stored(1).n, assert(t.coll:get(1)).n })
  end)

  it("outlives a refusal of the library's resend", function()
    local t = db.open { server = servers.shared_standalone(), proxy = true }
    t:put { _id = 1, n = 0, version = 1 }
    t.proxy:inject("cut_reply", { commands = { "update" } })
    t:fail_command({ failCommands = { "update" }, errorCode = 2 }, { skip = 1 })
    db.fails("unknown", t.coll:update_if(1, 1, INC))
    assert.same({ "update", "update" }, t.proxy:take_names())
    assert.equal(1, t:stored(1).n)
  end)

  it("outlives a resend that finds no server", function()
    for _, server in ipairs { servers.shared_standalone(), servers.shared_replica_set() } do
      local t = db.open { server = server, proxy = true, uri = { serverSelectionTimeoutMS = 200 } }
      t:put { _id = 1, n = 0, version = 1 }
      t.proxy:inject("cut_reply", { commands = { "update" }, refuse = 60 })
      while not t.coll:get(1) do -- The short selection time-out also holds for the first contact.
        loop.sleep(0.05)
      end
      db.fails("unknown", t.coll:modify(1, increment))
      assert.equal(1, t:stored(1).n)
    end
  end)

  it("ends on a plain error after a few sends, if the server cannot be asked", function()
    local t = db.open { proxy = true, uri = NO_TICKETS }
    t:put { _id = 1, n = 0, version = 1 }
    t:fail_command({ failCommands = { "update" }, errorCode = 8 }, "alwaysOn")
    assert.equal(8, db.fails("unknown", t.coll:update_if(1, 1, INC)).code)
    assert.same({ "update", "update", "update" }, t.proxy:take_names())
  end)

  it("is not raised by a write concern error on a miss", function()
    local t = db.open()
    t:put { _id = 1, n = 0, version = 2 }
    t:fail_command { failCommands = { "update" }, writeConcernError = TIMED_OUT }
    db.fails("conflict", t.coll:update_if(1, 1, INC))
  end)

  it("is not raised by a failed read, which is tried again", function()
    local t = db.open()
    t:put { _id = 1, n = 0, version = 1 }
    t:fail_command({ failCommands = { "find" }, errorCode = 262 }, { times = 4 })
    assert.equal(1, assert(t.coll:modify(1, increment)).n)
    t:fail_command { failCommands = { "find" }, errorCode = 13 }
    assert.equal(13, db.fails("server", t.coll:modify(1, increment)).code)
  end)

  it("never makes the library send a caller's command twice", function()
    local t = db.open { proxy = true }
    t:put { _id = 1, n = 0 }
    t.proxy:inject("cut_reply", { commands = { "update" } })
    local statement = { q = { _id = 1 }, u = INC }
    db.fails("unknown", t.client:command(occ.ordered("update", t.name, "updates", { statement })))
    assert.equal(1, t:stored(1).n)
  end)
end)
