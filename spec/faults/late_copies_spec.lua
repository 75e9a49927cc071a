-- A request that the network holds back never lands after its call has said "not written".
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local scope = require "spec.support.scope"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local ADD = { ["$inc"] = { n = 5 } }

local function hold_first_copy(t, command)
  t.proxy:inject("late_request", { commands = { command } })
end

local function open(server, collection)
  local client = { host = loop.host, timeout = 30 }
  return db.open { server = server, proxy = true, client = client, collection = collection }
end

support.on_one_runtime(describe, "a copy that is held across an election", function()
  it("lands for no call that has ended", function()
    local set = servers.replica_set()
    local created, taken, early, gone = open(set), open(set), open(set), open(set)

    hold_first_copy(created, "findAndModify")
    assert.equal(5, assert(created.coll:update(1, ADD, { create = { n = 0 } })).n)

    taken:put { _id = 1 }
    hold_first_copy(taken, "insert")
    db.fails("exists", taken.coll:insert { _id = 1 })
    taken:remove(1)

    early:put { _id = 1, n = 0, version = 1 }
    hold_first_copy(early, "update")
    db.fails("conflict", early.coll:update_if(1, 2, ADD))
    early:update(1, { ["$set"] = { version = 2 } })

    hold_first_copy(gone, "delete")
    db.fails("not_found", gone.coll:delete(1))
    gone:put { _id = 1 }

    set:step_down()
    for _, t in ipairs { created, taken, early, gone } do
      assert.equal(1, t.proxy:held())
      t.proxy:release()
    end
    assert.same({ 5, 0 }, { created:stored(1).n, early:stored(1).n })
    assert.is_nil(taken:stored(1))
    assert.is_table(gone:stored(1))
    assert.equal(0, taken:command("count", "occ_cancelled").n)
  end)
end)

describe("a held copy that lands just before it is cancelled", function()
  -- Runs `call` with its first copy held. Its repeat is refused; then `clear_the_way` runs, and the
  -- copy arrives ahead of the cancellation, unless the machine is very busy.
  local function race(t, command, call, clear_the_way)
    hold_first_copy(t, command)
    t:fail_command { failCommands = { "update" }, blockConnection = true, blockTimeMS = 600 }
    local results = loop.run {
      call,
      function()
        loop.wait_until(function()
          return table.concat(t.proxy:take_names(), " "):find("update")
        end)
        clear_the_way()
        t.proxy:release()
      end,
    }
    return (table.unpack or unpack)(results[1], 1, 3)
  end

  for _, receipts in ipairs { 0, 4 } do
    it(("is not applied again by modify with create, with %d receipts"):format(receipts), function()
      local t, runs = open(nil, { receipts = receipts }), 0
      local function create()
        return t.coll:modify(1, function(doc)
          runs, doc.n = runs + 1, doc.n + 5
          if runs == 1 then
            t:put { _id = 1, n = 100, version = 1 }
          end
        end, { create = { n = 0 } })
      end
      assert(race(t, "insert", create, function()
        t:remove(1)
      end))
      assert.equal(5, t:stored(1).n)
    end)
  end

  it("gives update its result", function()
    local t = open()
    local function update()
      return t.coll:update(1, ADD)
    end
    local doc = race(t, "findAndModify", update, function()
      t:put { _id = 1, n = 0, version = 1 }
    end)
    assert.same({ 5, 5 }, { doc.n, t:stored(1).n })
  end)

  it("gives update_first the job that it has claimed", function()
    local t = open()
    local function claim()
      return t.coll:update_first({ state = "queued" }, { ["$set"] = { state = "running" } })
    end
    local job = race(t, "findAndModify", claim, function()
      t:put { _id = 1, state = "queued", version = 1 }
    end)
    assert.equal(job and "running" or "queued", t:stored(1).state)
  end)

  it("lets a delete say that it deleted", function()
    local t = open()
    local function delete()
      return t.coll:delete(1)
    end
    local deleted, message, failure = race(t, "delete", delete, function()
      t:put { _id = 1, version = 1 }
    end)
    assert(deleted or failure.kind == "not_found", message)
    assert.equal(deleted or false, t:stored(1) == nil)
  end)
end)

describe("a cancellation", function()
  for _, fault in ipairs { "cut_reply", "cut_request", "late_request" } do
    it("is not taken for the write itself after a " .. fault, function()
      local t = open()
      t:put { _id = 1, by = "rival" }
      hold_first_copy(t, "insert")
      t.proxy:inject(fault, { commands = { "update" } })
      db.fails("exists", t.coll:insert { _id = 1, by = "us" })
      t:remove(1)
      t.proxy:release()
      assert.is_nil(t:stored(1))
    end)
  end

  it("makes the server tell a slow first copy that it landed, which is not believed", function()
    local t = open()
    t:put { _id = 1, by = "rival" }
    t.proxy:inject("hold_request", { commands = { "insert" } })
    t.proxy:inject("swallow_reply", { commands = { "update" } })
    loop.run {
      function()
        db.fails("exists", t.coll:insert({ _id = 1, by = "us" }, { timeout = 3 }))
      end,
      function()
        loop.wait_until(function()
          return t.proxy:faults().swallow_reply
        end)
        loop.sleep(0.1)
        t.proxy:release()
      end,
    }
  end)

  it("that the user may not write leaves the call unknown, and names the right", function()
    local t = open()
    t:put { _id = 1 }
    hold_first_copy(t, "insert")
    t:fail_command({ failCommands = { "update" }, errorCode = 13 }, "alwaysOn")
    assert.matches("occ_cancelled", db.fails("unknown", t.coll:insert { _id = 1 }).message)
  end)

  it("is not needed once the document has left the write's version", function()
    local t = open()
    t:put { _id = 1, n = 0, version = 2 }
    hold_first_copy(t, "update")
    db.fails("conflict", t.coll:update_if(1, 1, ADD))
    assert.same({ "update", "update", "find", "update", "find" }, t.proxy:take_names())
  end)
end)

support.on_one_runtime(describe, "through mongos,", function()
  it("a refusal is unknown while a copy could still land", function()
    local t = open(servers.shared_cluster())
    t:put { _id = 1, n = 0, version = 1 }
    hold_first_copy(t, "update")
    assert.matches("may still arrive", db.fails("unknown", t.coll:update_if(1, 2, ADD)).message)
    t:update(1, { ["$set"] = { version = 2 } })
    t.proxy:release()
    assert.equal(5, t:stored(1).n)
    hold_first_copy(t, "insert")
    db.fails("unknown", t.coll:insert { _id = 1 })
  end)

  it("a conflict is certain once the version has gone", function()
    local t = open(servers.shared_cluster())
    t:put { _id = 1, n = 0, version = 2 }
    hold_first_copy(t, "update")
    db.fails("conflict", t.coll:update_if(1, 1, ADD))
  end)

  -- The shard applies a write, and answers with an error that makes mongos repeat it. That answer
  -- waits until the repeat's error has been set.
  local function fail_the_repeat(t, command, code, call)
    local shard = t.server.shards[1]
    local function set(point, mode, data)
      return assert(shard:admin("configureFailPoint", point, "mode", mode, "data", data or {}))
    end
    local function fail_with(how, value)
      local data = { failCommands = { command }, failInternalCommands = true, appName = t.app_name }
      data[how], data.errorLabels = value, { "RetryableWriteError" }
      set("failCommand", "alwaysOn", data)
    end
    local function stop()
      set("waitAfterCommandFinishesExecution", "off")
      set("failCommand", "off")
    end
    scope.defer(stop)
    local waiting = { commands = { command }, ns = t.database .. "." .. t.name }
    local waits = set("waitAfterCommandFinishesExecution", "alwaysOn", waiting).count
    fail_with("writeConcernError", { code = 262, errmsg = "out of time" })
    local results
    loop.run {
      function()
        results = { call() }
      end,
      function()
        loop.wait_until(function()
          local name = "waitAfterCommandFinishesExecution"
          return shard:admin("waitForFailPoint", name, "timesEntered", waits + 1, "maxTimeMS", 20)
        end)
        fail_with("errorCode", code)
        set("waitAfterCommandFinishesExecution", "off")
        t.proxy:take_names()
        loop.wait_until(function()
          return results or #t.proxy:take_names() > 0
        end)
        stop()
      end,
    }
    return results[1], results[2], results[3]
  end

  -- The library knows nothing of the last code, so it gives up after a few tries.
  for _, code in ipairs { 407, 402, 317, 5 } do
    it(
      ("a write that landed is not refused when mongos's repeat fails with %d"):format(code),
      function()
        local t = open(servers.shared_cluster())
        t.server:shard(t.database .. "." .. t.name, { _id = 1 }, { _id = 100 })
        t:put { _id = 1, n = 0, version = 1 }
        local function check(command, call)
          local ok, message, failure = fail_the_repeat(t, command, code, call)
          assert(ok or code == 5 and failure.kind == "unknown", message)
        end
        check("update", function()
          return t.coll:update_if(1, 1, ADD)
        end)
        check("findAndModify", function()
          return t.coll:update(1, ADD)
        end)
        check("insert", function()
          return t.coll:insert { _id = 2, n = 0 }
        end)
        assert.same({ 10, 0 }, support.column(t:all(), "n"))
      end
    )
  end
end)
