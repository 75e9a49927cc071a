local clock = require "spec.support.clock"
local db = require "spec.support.db"
local servers = require "spec.support.servers"
local support = require "spec.watch.support"

local INCREMENT = support.INCREMENT

local function open(options)
  local t = support.open(options)
  t.mine, t.theirs = t.coll:scoped("tenant", "a"), t.coll:scoped("tenant", "b")
  return t
end

describe("a scoped stream", function()
  for name, options in pairs {
    ["random counters"] = { random_start = true },
    ["counters that repeat"] = {},
    ["UUIDs"] = { collection = { version = { type = "uuid" } } },
  } do
    it("has nothing of another scope's document whose id it has taken, with " .. name, function()
      local t = open(options)
      local stream, lines = assert(t.mine:watch { documents = true }), {}
      assert(t.theirs:insert_many { { _id = "taken" }, { _id = "theirs" } })
      assert(t.theirs:update("taken", { ["$set"] = { secret = 1 } }))
      assert(t.theirs:delete("taken"))
      assert(t.mine:insert_many { { _id = "gone" } })
      assert(t.mine:delete("gone"))
      assert(t.mine:insert { _id = "taken" })
      assert(t.mine:update("taken", INCREMENT))
      t:update("taken", { ["$set"] = { shell = 1 } })
      assert(t.mine:insert { _id = "end" })
      repeat
        local event = assert(stream:next())
        assert.equal("a", event.doc.tenant)
        lines[#lines + 1] = table.concat({ event.kind, event.id, (event.paths or {})[1] }, " ")
      until event.id == "end"
      assert.same({ "insert taken", "update taken n", "update taken shell", "insert end" }, lines)
    end)
  end

  it("has a token that passes another scope's events, and does not spell their ids", function()
    local t = open()
    local stream = assert(t.mine:watch())
    assert(t.mine:insert { _id = 2 })
    local own = assert(stream:next()).token
    assert(t.theirs:insert { _id = "AAAA" })
    local token = clock.wait_until("the token to advance", function()
      db.fails("unchanged", stream:next { timeout = 0.05 })
      return stream:token() ~= own and stream:token()
    end)
    assert.not_matches("41414141", token)
    assert(t.mine:insert { _id = 3 })
    local elsewhere = t:rival():scoped("tenant", "a")
    for _, coll in ipairs { t.mine, elsewhere } do
      assert.equal(3, assert(assert(coll:watch { after = token }):next()).id)
    end
  end)
end)

for name, start in pairs {
  ["a replica set"] = servers.shared_replica_set,
  ["a standalone"] = servers.shared_standalone,
} do
  describe("a scoped wait on " .. name, function()
    it("sleeps through another scope's insert, and wakes for its own", function()
      local t = open { server = start() }
      local doc = support.during(function()
        return t.mine:wait(2, false, { timeout = 8 })
      end, function()
        assert(t.theirs:insert { _id = 2 })
        db.fails("unchanged", t.mine:wait(2, false, { timeout = 0.5 }))
        assert(t.theirs:delete(2))
        assert(t.mine:insert { _id = 2 })
      end)
      assert.equal("a", doc.tenant)
    end)
  end)
end
