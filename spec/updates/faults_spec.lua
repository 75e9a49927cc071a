local clock = require "spec.support.clock"
local db = require "spec.support.db"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local servers = require "spec.support.servers"
local support = require "spec.updates.support"

local ADD = support.ADD
local WRITES = { "findAndModify", "update", "delete", "insert" }

local function open(server, collection)
  local t = db.open { proxy = true, server = server, collection = collection }
  assert(t.coll:insert_many { { _id = 1, n = 0 }, { _id = 2, n = 0 } })
  return t
end

local function sent(t, name)
  local count = 0
  for _, command in ipairs(t.proxy:take_names()) do
    count = count + (command == name and 1 or 0)
  end
  return count
end

for _, kind in ipairs { "replica_set", "cluster" } do
  describe("on a " .. kind .. ",", function()
    for _, fault in ipairs { "cut_request", "cut_reply", "late_request" } do
      it("a single write lands once after a " .. fault, function()
        local t = open(servers["shared_" .. kind]())
        local function check(n, name, ...)
          t.proxy:inject(fault, { commands = WRITES })
          local result = assert(t.coll[name](t.coll, ...))
          t.proxy:release()
          assert.equal(n, result == true and 0 or result.n)
        end
        check(1, "update", 1, ADD)
        check(2, "update_first", occ.ALL, ADD, { sort = { n = -1 } })
        check(0, "delete", 2)
        assert.same({ { _id = 1, n = 2, version = 3 } }, t:all())
        assert.equal(3, t.proxy:faults().total)
      end)
    end

    it("a write to many is sent once, and a lost reply says so", function()
      local t = open(servers["shared_" .. kind]())
      t.proxy:inject("cut_reply", { commands = WRITES, times = 2 })
      local failure = db.fails("unknown", t.coll:update_many(occ.ALL, ADD))
      assert.matches("some documents may have changed", failure.message)
      assert.same({ 1, 2 }, { sent(t, "update"), #t:all { n = 1 } })
      failure = db.fails("unknown", t.coll:delete_many(occ.ALL))
      assert.matches("some documents may have changed", failure.message)
      assert.equal(1, sent(t, "delete"))
    end)
  end)
end

describe("update_many", function()
  for _, type in ipairs { "counter", "date" } do
    it("with a " .. type .. " does not call an error part-way a refusal", function()
      local t = open(nil, { version = { type = type } })
      assert(t.coll:update(2, { ["$set"] = { n = "text" } }))
      local failure = db.fails("unknown", t.coll:update_many(occ.ALL, ADD))
      assert.matches("some documents may have changed: .*non%-numeric", failure.message)
      assert.same({ 14, 1 }, { failure.code, t:stored(1).n })
      db.fails("server", t.coll:update_many(occ.ALL, { ["$increment"] = { n = 1 } }))
    end)
  end

  it("is not sent again to a primary that stepped down while it ran", function()
    local t = open()
    t:fail_command { failCommands = { "update" }, errorCode = 10107 }
    db.fails("unknown", t.coll:update_many(occ.ALL, ADD))
  end)
end)

describe("on a standalone, an update", function()
  for form, add in pairs(support.FORMS) do
    it("by " .. form .. " is settled by its receipt", function()
      local t = open(servers.shared_standalone(), { receipts = 4 })
      t.proxy:inject("cut_reply", { commands = WRITES })
      assert.same({ _id = 1, n = 1, version = 2 }, t.coll:update(1, add))
      assert.equal(1, sent(t, "findAndModify"))
    end)
  end

  it("is not sent again, and never passes a later document off as its own", function()
    local t = open(servers.shared_standalone(), { receipts = 4 })
    t.proxy:inject("late_request", { commands = WRITES })
    db.fails("unknown", t.coll:update(1, ADD, { timeout = 0.5 }))
    t.proxy:release()
    assert.same({ 1, 1 }, { sent(t, "findAndModify"), t:stored(1).n })

    t.proxy:inject("cut_reply", { commands = WRITES })
    t.proxy:inject("hold_request", { commands = { "find" } })
    local rival = process.lua_source(
      [[
        local coll = require("mongo_occ").connect(arg[1]):collection(arg[2], { receipts = 4 })
        print(select(2, coll:update(1, { ["$inc"] = { n = 1 } })))]],
      { t.uri, t.name }
    )
    clock.wait_until("the read of the receipts", function()
      return t.proxy:held() > 0
    end)
    assert(t:rival({ receipts = 4 }):update(1, ADD))
    t.proxy:release()
    assert.matches("the write landed, but", rival:finish())
  end)

  it("does not leave a save that it overtook in doubt", function()
    local t = open(servers.shared_standalone(), { receipts = 4 })
    local doc = assert(t.coll:get(1))
    doc.n = 100
    t.proxy:inject("cut_request", { commands = WRITES, refuse = 60 })
    db.fails("unknown", t.coll:save(doc, { timeout = 0.3 }))
    assert(t:rival({ receipts = 4 }):update(1, ADD))
    t.proxy:heal()
    assert.equal(1, db.fails("conflict", t.coll:save(doc)).current.n)
  end)

  it("leaves a receipt that disproves no other write", function()
    local t = open(servers.shared_standalone(), { receipts = 1 })
    t:put { _id = 3, n = 0 }
    local doc = assert(t.coll:get(3))
    doc.n = 100
    t.proxy:inject("cut_reply", { commands = WRITES, refuse = 60 })
    db.fails("unknown", t.coll:save(doc, { timeout = 0.3 }))
    assert.equal(101, t:rival({ receipts = 1 }):update(3, ADD).n)
    assert.equal(1, #t:stored(3)._occ.commits)
    t.proxy:heal()
    db.fails("unknown", t.coll:save(doc, { timeout = 1.5 }))
  end)
end)

describe("updates that race modify on one field", function()
  local WRITER = [[
    local occ, support = require "mongo_occ", require "spec.updates.support"
    local coll = occ.connect(arg[1]):collection(arg[2], { version = { type = arg[3] } })
    local CREATE = { create = { n = 0 } }
    for _ = 1, 6 do
      for _, add in pairs(support.FORMS) do
        print(coll:etag(assert(coll:update(1, add, CREATE))))
        print(coll:etag(assert(coll:update_first(occ.ALL, add, { sort = { n = 1 } }))))
        assert(assert(coll:update_many(occ.ALL, add)) == 1)
        print(coll:etag((assert(coll:modify(1, function(doc) doc.n = doc.n + 1 end)))))
      end
    end]]

  for _, type in ipairs(support.TYPES) do
    it("all count, and no " .. type .. " comes twice", function()
      local t, writers, seen = db.open(), {}, {}
      for i = 1, 4 do
        writers[i] = process.lua_source(WRITER, { t.uri, t.name, type })
      end
      for _, writer in ipairs(writers) do
        for tag in writer:finish():gmatch("%S+") do
          assert.is_nil(seen[tag])
          seen[tag] = true
        end
      end
      assert.equal(4 * 6 * 2 * 4, t:stored(1).n)
    end)
  end
end)
