local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"
local support = require "spec.watch.support"

local INCREMENT = support.INCREMENT
local it_once = support.is_main_runtime() and it or function() end

describe("wait", function()
  it("returns at once where the document is not as it was seen", function()
    local t = support.open()
    for _, seen in ipairs { 0, 2, false, occ.UNVERSIONED, '"7"', 'W/"0", "2"' } do
      assert.equal(1, assert(t.coll:wait(1, seen)).version)
    end
    db.fails("not_found", t.coll:wait(2, 1))
    local doc = assert(t.coll:wait(1, false))
    doc.n = 5
    assert(t.coll:save(doc))
  end)

  it("is unchanged at its timeout", function()
    local t = support.open()
    t:put { _id = "old" }
    local cases = { { 1, 1 }, { 1, 1.0 }, { 1, '"1"' }, { 1, '"0", W/"1"' }, { 1, "*" } }
    cases[#cases + 1], cases[#cases + 2] = { 2, false }, { "old", occ.UNVERSIONED }
    local tasks = {}
    for i, case in ipairs(cases) do
      tasks[i] = function()
        return db.fails("unchanged", t.coll:wait(case[1], case[2], { timeout = 0.5 }))
      end
    end
    assert.equal(#cases, #loop.run(tasks))
    assert.equal(#cases, t.client:stats().failures.unchanged)
  end)

  it("refuses what is neither a version nor a tag", function()
    local t = support.open()
    assert.matches("quoted entity tag", db.fails("invalid", t.coll:wait(1, "1")).message)
    db.fails("invalid", t.coll:wait(1, ""))
    assert.error_matches(function()
      t.coll:wait(1)
    end, "false for no document")
    assert.error_matches(function()
      t.coll:wait(1, { timeout = 1 })
    end, "the version must be")
  end)

  for name, start in pairs {
    ["a replica set"] = servers.shared_replica_set,
    ["a standalone"] = support.is_main_runtime() and servers.shared_standalone or nil,
    ["a cluster"] = support.is_main_runtime() and servers.shared_cluster or nil,
  } do
    it("wakes for each kind of change on " .. name, function()
      local t = support.open { server = start() }
      t:put({ _id = 2, version = 1 }, { _id = 3, version = 1 }, { _id = { a = 1.5 }, version = 1 })
      t:put({ _id = 4, mail = "ada", version = 1 }, { _id = 5, version = 1 }, { _id = 8 })
      local outcomes, tasks = {}, {}
      for what, case in pairs {
        update = { 1, 1 },
        delete = { 2, 1 },
        replace = { 3, '"1"' },
        compound = { { a = 1.5 }, 1 },
        moved = { occ.where("mail", "ada"), 1 },
        matched = { occ.where("mail", "bob"), false },
        insert = { 6.0, false },
        first = { 8, occ.UNVERSIONED },
      } do
        tasks[#tasks + 1] = function()
          local doc, _, failure = t.coll:wait(case[1], case[2], { timeout = 8 })
          outcomes[what] = doc and doc.version or failure.kind
        end
      end
      tasks[#tasks + 1] = function()
        loop.sleep(0.35)
        assert.same({}, outcomes)
        assert(t.rivals:update(1, INCREMENT))
        assert(t.rivals:delete(2))
        t:update(3, { version = 9 })
        assert(t.rivals:update({ a = 1.5 }, INCREMENT))
        assert(t.rivals:update(4, { ["$set"] = { mail = "eve" } }))
        assert(t.rivals:update(5, { ["$set"] = { mail = "bob" } }))
        assert(t.rivals:insert { _id = 6 })
        assert(t.rivals:update(8, INCREMENT))
      end
      loop.run(tasks)
      assert.same({
        update = 2,
        delete = "not_found",
        replace = 9,
        compound = 2,
        moved = "not_found",
        matched = 2,
        insert = 1,
        first = 1,
      }, outcomes)
    end)
  end

  it("sees an insert that only the collection's collation matches", function()
    local t = db.open { client = { host = loop.host } }
    t:command("create", t.name, "collation", { locale = "en", strength = 2 })
    local doc = support.during(function()
      return t.coll:wait("ADA", false, { timeout = 8 })
    end, function()
      t:put { _id = "ada" }
    end)
    assert.equal("ada", doc._id)
  end)

  it("works with each type of version", function()
    local tasks, fixtures = {}, {}
    for i, kind in ipairs { "timestamp", "date", "uuid" } do
      local t = support.open { collection = { version = { type = kind, field = "v" } } }
      fixtures[i] = t
      tasks[i] = function()
        return t.coll:wait(1, t.rivals:get(1).v, { timeout = 8 })
      end
    end
    tasks[4] = function()
      loop.sleep(0.35)
      for _, t in ipairs(fixtures) do
        assert(t.rivals:update(1, INCREMENT))
      end
    end
    local results = loop.run(tasks)
    assert.same({ 1, 1, 1 }, { results[1][1].n, results[2][1].n, results[3][1].n })
  end)

  it("misses no change between its read and its listening", function()
    local t = support.open { proxy = true }
    db.fails("unchanged", t.coll:wait(1, 1, { timeout = 0.4 }))
    t.proxy:inject("hold_reply", { commands = { "find" } })
    local results = loop.run {
      function()
        return t.coll:wait(1, 1, { timeout = 8 })
      end,
      function()
        loop.wait_for_held(t.proxy)
        assert(t.rivals:update(1, INCREMENT))
        loop.sleep(0.1) -- The event passes, with nobody waiting for it.
        t.proxy:release()
      end,
    }
    assert.equal(2, results[1][1].version)
  end)

  it_once(
    "shares one stream among clients, and takes no thread and no place in the queue",
    function()
      local t = support.open { client = { threads = 1, max_queue = 40 } }
      local tasks, woken = {}, 0
      for i = 1, 200 do
        local coll = i % 50 == 0 and db.connect(t.uri, { host = loop.host }):collection(t.name)
        tasks[i] = function()
          loop.sleep(i / 1000)
          loop.wait_until(function()
            return t.client:stats().queued < 20
          end)
          assert((coll or t.coll):wait(i == 1 and 1 or -i, i == 1 and 1, { timeout = 20 }))
          woken = woken + 1
        end
      end
      tasks[#tasks + 1] = function()
        loop.sleep(0.4)
        loop.wait_until(function()
          return #support.streams(t) > 0 and t.client:stats().in_flight == 0
        end)
        assert.same({ 1, 0, 0 }, { #support.streams(t), t.client:stats().queued, woken })
        assert(t.coll:update(1, INCREMENT))
        for i = 2, 200 do
          assert(t.rivals:insert { _id = -i })
        end
      end
      loop.run(tasks)
      assert.equal(200, woken)
    end
  )

  it("is closed with its client, and another client's goes on", function()
    local t = support.open()
    local other = db.connect(t.uri, { host = loop.host })
    local results = loop.run {
      function()
        local coll = other:collection(t.name)
        db.fails("closed", coll:wait(1, 1, { timeout = 1000 }))
        db.fails("closed", coll:wait(1, 1))
        assert(t.rivals:update(1, INCREMENT))
      end,
      function()
        loop.sleep(0.05)
        return t.coll:wait(1, 1, { timeout = 8 })
      end,
      function()
        loop.sleep(0.3)
        other:close()
      end,
    }
    assert.equal(2, results[2][1].version)
  end)

  it_once("leaves no stream behind once an abandoned waiter is collected", function()
    local adapter = require("mongo_occ.host.polling").new()
    local function event()
      return { wait = coroutine.yield, wake = function() end }
    end
    local t = db.open { client = { host = { event = event, watch = adapter.watch } } }
    local waiter = coroutine.wrap(function()
      t.coll:wait(1, false, { timeout = 1000 })
    end)
    clock.wait_until("a stream", function()
      waiter()
      return #support.streams(t) == 1
    end)
    waiter = nil -- luacheck: ignore 311
    clock.wait_until("the stream to end", function()
      collectgarbage()
      return #support.streams(t) == 0
    end)
    adapter.poll()
  end)
end)
