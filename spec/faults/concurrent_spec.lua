local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local servers = require "spec.support.servers"

local CALLERS = 6

describe("a combined group", function()
  local function open(receipts)
    local t = db.open {
      server = servers.shared_standalone(),
      proxy = true,
      client = { host = loop.host },
      collection = { receipts = receipts },
    }
    t:put { _id = 1, n = 0, version = 1 }
    assert(t.coll:get(1))
    return t
  end

  -- The first caller goes alone, and the rest share the second write.
  local function crowd(t, once_of)
    local tasks, runs = {}, 0
    local function increment(doc)
      doc.n, runs = doc.n + 1, runs + 1
    end
    for i = 1, CALLERS do
      tasks[i] = function()
        return t.coll:modify(1, increment, { once = once_of and once_of(i) })
      end
    end
    return loop.run(tasks), runs
  end

  local function assert_all_landed(t, results, runs)
    for i, result in ipairs(results) do
      assert.same({ _id = 1, n = i, version = i + 1 }, result[1])
    end
    assert.same(
      { CALLERS, CALLERS, CALLERS - 2 },
      { runs, t:stored(1).n, t.client:stats().combined }
    )
  end

  it("is unknown to every member when its reply is lost", function()
    local t = open(0)
    t.proxy:inject("cut_reply", { commands = { "update" }, skip = 1 })
    local results, runs = crowd(t)
    for i = 2, CALLERS do
      db.fails("unknown", results[i][1], results[i][2], results[i][3])
    end
    assert.same({ CALLERS, CALLERS }, { runs, t:stored(1).n })
  end)

  it("is settled for every member by one receipt", function()
    local t = open(2)
    t.proxy:inject("cut_reply", { commands = { "update" }, skip = 1 })
    assert_all_landed(t, crowd(t))
  end)

  it("is sent again as it was when its request is late", function()
    local t = open(0)
    t.proxy:inject("late_request", { commands = { "update" }, skip = 1 })
    local results, runs = crowd(t)
    t.proxy:release()
    assert_all_landed(t, results, runs)
  end)

  for _, receipts in ipairs { 8, 1 } do
    it(("applies equal once keys once, with %d receipts"):format(receipts), function()
      local t = open(receipts)
      local results, runs = crowd(t, function(i)
        return i == 1 and "first" or "same"
      end)
      for i = 2, CALLERS do
        assert.same({ 2, i > 2 }, { results[i][1].n, results[i][2].replayed })
      end
      assert.same({ 2, 2 }, { runs, t:stored(1).n })
    end)
  end

  it("does not report a replay of a key whose write never landed", function()
    local t = open(8)
    t:fail_command({ failCommands = { "update" }, errorCode = 2 }, { skip = 1 })
    local results = crowd(t, function(i)
      return i == 1 and "first" or "same"
    end)
    for i = 2, CALLERS do
      db.fails("server", results[i][1], results[i][2], results[i][3])
    end
  end)
end)

describe("a step-down under load", function()
  it("is ridden out by every call, and the total equals the successes", function()
    local t = db.open()
    local tasks, successes, failures, goal = {}, 0, {}, math.huge
    local function increment(doc)
      doc.n = doc.n + 1
    end
    local function pause_until(count)
      while successes < count and not failures[1] do
        loop.sleep(0.01)
      end
    end
    t:put({ _id = 0, n = 0 }, { _id = 1, n = 0 })
    for i, retries in ipairs { true, true, false, false } do
      local uri = t.server:uri(t.database, { retryWrites = retries })
      local client = db.connect(uri, { host = loop.host, timeout = 60 })
      local coll = client:collection(t.name, { receipts = 1000 })
      local function write()
        while successes < goal and not failures[1] do
          local doc, message = coll:modify(i % 2, increment)
          successes, failures[#failures + 1] =
            successes + (doc and 1 or 0), not doc and message or nil
        end
      end
      tasks[#tasks + 1], tasks[#tasks + 2] = write, write
    end
    tasks[#tasks + 1] = function()
      pause_until(40)
      local command = require("mongo_occ").ordered("replSetStepDown", 1, "force", true)
      assert(db.connect(t.uri, { host = loop.host }):command(command, { db = "admin" }))
      goal = successes + 60
    end
    loop.run(tasks)
    assert.same({}, failures)
    assert.equal(successes, t:stored(0).n + t:stored(1).n)
  end)
end)

describe("a small pool whose callers keep giving up", function()
  local function press(batch)
    local t = db.open { client = { host = loop.host, threads = 4, max_queue = 12, batch = batch } }
    local tasks, kinds = {}, {}
    assert(t.coll:insert { _id = 0 })
    for caller = 1, 24 do
      tasks[caller] = function()
        for round = 1, 20 do
          local id = #kinds + 1
          kinds[id] = "started"
          -- Everybody waits in the first round, which fills the queue however quick the server is.
          local timeout = round % 4 == 1 and 30 or 0.0001 * caller * round
          kinds[id] = (select(3, t.coll:insert({ _id = id }, { timeout = timeout })) or {}).kind
            or "ok"
          loop.sleep(0.001)
        end
      end
    end
    loop.run(tasks)
    clock.wait_until("the pool to drain", function()
      return t.client:stats().in_flight == 0
    end)

    local stored, seen = {}, {}
    for _, doc in ipairs(t:all()) do
      stored[doc._id] = true
    end
    for id, kind in ipairs(kinds) do
      seen[kind] = true
      assert.is_true(kind == "unknown" or (kind == "ok") == (stored[id] == true), kind)
    end
    assert.equal(0, t.client:stats().queued)
    return seen
  end

  it("stores each success, and never a write that it reported as not written", function()
    local seen = press(false)
    assert.is_true(seen.ok and seen.unavailable and seen.overloaded)
  end)

  it("does the same when they share commands", function()
    local seen = press(true)
    assert.is_true(seen.ok and seen.unavailable)
  end)
end)
