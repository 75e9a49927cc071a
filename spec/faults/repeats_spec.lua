-- Faults that strike while a write is being repeated, or that could spread to other calls.
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local increment, seed = support.increment, support.seed

local INC = { ["$inc"] = { n = 1 } }
local OVERLOADED = { "SystemOverloadedError", "RetryableError", "NoWritesPerformed" }

describe("a repeated write", function()
  it("is not taken for refused when the server refuses the whole command", function()
    local t = db.open { proxy = true, collection = { version = { type = "timestamp" } } }
    assert(t.coll:insert { _id = 1, n = 0 })
    t.proxy:inject("cut_reply", { commands = { "findAndModify" } })
    t:fail_command({ failCommands = { "findAndModify" }, errorCode = 261 }, { skip = 1 })
    db.fails("unknown", t.coll:modify(1, increment, { timeout = 0.5 }))
    assert.equal(1, t:stored(1).n)
  end)

  it("is settled though the command that shuts out a late copy is slow", function()
    local t = db.open { proxy = true }
    t:put { _id = 1 }
    t.proxy:inject("late_request", { commands = { "insert" } })
    t.proxy:inject("hold_request", { commands = { "update" }, delay = 1.2, fraction = 1 })
    db.fails("exists", t.coll:insert { _id = 1 })
    t:remove(1)
    t.proxy:release()
    assert.is_nil(t:stored(1))
  end)

  it("is settled though the command that shuts out a late copy gets no reply", function()
    local t = db.open { proxy = true }
    t:put { _id = 1 }
    t.proxy:inject("late_request", { commands = { "insert" } })
    t.proxy:inject("swallow_reply", { commands = { "update" } })
    db.fails("exists", t.coll:insert({ _id = 1 }, { timeout = 5 }))
  end)

  describe("that has landed is not taken for refused by an earlier copy's slow reply", function()
    local INSERT = { commands = { "insert" } }

    -- The refusal is held until its cause has gone and the next copy has landed.
    local function insert_past_refusal(t, before_next_copy, pause)
      t:put { _id = 1 }
      t.proxy:inject("hold_reply", INSERT)
      local results = loop.run {
        function()
          return t.coll:insert({ _id = 1, n = 7 }, { timeout = 15 })
        end,
        function()
          loop.wait_for_held(t.proxy)
          before_next_copy()
          t:remove(1)
          loop.wait_until(function()
            return t:stored(1)
          end)
          loop.sleep(pause)
          t.proxy:release()
        end,
      }
      assert.equal(7, assert(results[1][1], results[1][2]).n)
    end

    it("when its own reply is lost", function()
      local t = db.open { proxy = true, client = { host = loop.host } }
      t.proxy:inject("cut_request", INSERT)
      insert_past_refusal(t, function()
        t.proxy:inject("swallow_reply", INSERT)
      end, 1.9) -- Until just before the client gives up on that reply.
    end)

    it("when its own reply leaves doubt", function()
      local t = db.open { proxy = true, client = { host = loop.host } }
      insert_past_refusal(t, function()
        local doubt = { code = 91, errmsg = "shutting down" }
        t:fail_command({ failCommands = { "insert" }, writeConcernError = doubt }, { times = 6 })
      end, 0.05)
    end)
  end)

  it("ends soon when the write concern can never be met", function()
    local t = db.open { proxy = true, uri = { w = 3 } }
    assert.equal(100, db.fails("unknown", t.coll:insert { _id = 1 }).code)
    assert.is_true(#t.proxy:take_names() <= 3)
  end)
end)

describe("a transaction that starts again", function()
  it("is not locked out by its first try, whose commit was turned away", function()
    local t = db.open()
    seed(t, 1)
    t:fail_command {
      failCommands = { "commitTransaction" },
      errorCode = 462,
      errorLabels = OVERLOADED,
    }
    assert(t.client:transact({ { t.coll, 1 } }, increment))
    assert.equal(1, t:stored(1).n)
  end)

  it("is not locked out by a first try that it could not abort", function()
    local t = db.open { proxy = true }
    seed(t, 1)
    t.proxy:inject("cut_reply", { commands = { "update" } })
    t.proxy:inject("cut_request", { commands = { "abortTransaction" }, fraction = 1 })
    assert(t.client:transact({ { t.coll, 1 } }, increment))
    assert.equal(1, t:stored(1).n)
  end)
end)

describe("one call's trouble", function()
  it("on a standalone's dead connection does not hold up its document", function()
    local t =
      db.open { server = servers.shared_standalone(), proxy = true, client = { host = loop.host } }
    t.proxy:inject("swallow_reply", { commands = { "insert" } })
    loop.run {
      function()
        db.fails("unknown", t.coll:insert({ _id = 1, n = 0 }, { timeout = 60 }))
      end,
      function()
        repeat
          loop.sleep(0.3)
        until t:stored(1)
        assert(t.coll:modify(1, increment, { timeout = 1.5 }))
        t.client:close()
      end,
    }
  end)

  it("with an update that is nested too deep fails nobody who shares its command", function()
    local t, deep, tasks = db.open { client = { host = loop.host, threads = 1 } }, 1, {}
    for _ = 1, 197 do
      deep = { a = deep }
    end
    for _, id in ipairs(seed(t, 10)) do
      tasks[id] = function()
        return t.coll:update_if(id, 1, id == 5 and { ["$set"] = { z = deep } } or INC) and true
      end
    end
    for id, result in ipairs(loop.run(tasks)) do
      assert.equal(id ~= 5 or nil, result[1])
    end
  end)
end)
