-- Every orderly end saves and releases. Those of nginx and Skynet are in their own specs.
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loops = require "spec.hosts.support.loops"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local support = require "spec.leases.support"

local open, watched = support.open, support.watched

describe("close", function()
  it("saves and releases, and keeps the table that it cannot save", function()
    local t, options, events = open { client = { on_notice = type } }, watched { create = {} }
    assert(t.coll:acquire(1, options)).doc.gold = 7
    assert(t.coll:acquire(2, options)).doc.bad = print
    assert.matches("1 of 2", db.fails("partial", t.client:close()).message)
    assert.same({ "released", "invalid", "unsaveable" }, events)
    assert.same({ 7, 1 }, { t:stored(1).gold, #t.rivals:unsaved(2) })
    assert.same({}, { support.holder(t), support.holder(t, 2) })
    assert.is_true(t.client:close())
  end)

  it("shares commands among leases whose collections were opened one by one", function()
    local t = open { proxy = true }
    for id = 2, 41 do
      local rule = id % 2 == 0 and "sum" or "max"
      local coll = t.client:collection(t.name, { merge = { gold = rule } })
      assert(coll:acquire(id, { create = { gold = 1 } })).doc.gold = 7
    end
    t:update(2, { ["$set"] = { gold = 11 } })
    t:update(3, { ["$set"] = { gold = 11 } })
    t.proxy:take_names()
    assert.is_true(t.client:close())
    local writes = 0
    for _, name in ipairs(t.proxy:take_names()) do
      writes = writes + ((name == "update" or name == "bulkWrite") and 1 or 0)
    end
    assert.is_true(writes < 30, writes)
    assert.same({ 17, 11, 7 }, { t:stored(2).gold, t:stored(3).gold, t:stored(41).gold })
  end)

  it("can be called by on_end", function()
    local t = open()
    local function on_end()
      t.client:close()
    end
    for id = 1, 2 do
      assert(t.coll:acquire(id, { create = {}, on_end = on_end })).doc.gold = 7
    end
    assert.is_true(t.client:close())
    assert.same({ 7, 7 }, { t:stored(1).gold, t:stored(2).gold })
  end)

  it("waits only for its timeout in an outage, and says what was not saved", function()
    local notices = {}
    local function on_notice(notice)
      notices[#notices + 1] = notice.kind == "lease_not_saved" and notice.message or nil
    end
    local t, options, events = open { proxy = true, client = { on_notice = on_notice } }, watched()
    assert(t.coll:acquire(1, options)).doc.gold = 7
    t.proxy:silence()
    local began = clock.now()
    db.fails("partial", t.client:close { timeout = 0.2 })
    assert.is_true(clock.now() - began < 10)
    assert.matches(t.name .. ' 1: .*edits to "gold"', notices[1])
    assert.equal("lost", events[2])
  end)

  it("says what was not saved before others can take the document", function()
    local loop, notices, seen = loops.polling(), {}, nil
    local function on_notice(notice)
      notices[#notices + 1] = notice.kind
    end
    local t = open { proxy = true, client = { host = loop.host, on_notice = on_notice } }
    loop.spawn(function()
      assert(t.coll:acquire(1)).doc.gold = 7
      t:fail_command({ failCommands = { "update" }, errorCode = 371 }, "alwaysOn") -- An outage.
      t.proxy:inject("hold_reply", { commands = { "delete" } })
      loop.spawn(function()
        local limit = clock.now() + 20
        while t.proxy:held() == 0 and clock.now() < limit do
          loop.sleep(0.01)
        end
        seen = { t.proxy:held(), notices[#notices] }
        t.proxy:release()
      end)
      db.fails("partial", t.client:close())
    end)
    loop.run()
    assert.same({ 1, "lease_not_saved" }, seen)
  end)

  it("saves in the order of the ids", function()
    local t, saved = open(), {}
    local options = { create = {} }
    function options.on_save(lease)
      saved[#saved + 1] = lease.doc._id
    end
    local ids = { 2, 9, 10, 300, "a", "ab", "b", occ.object_id(("c"):rep(24)) }
    for i = #ids, 1, -1 do
      assert(t.coll:acquire(ids[i], options))
    end
    assert.is_true(t.client:close())
    assert.same(ids, saved)
  end)
end)

for _, ending in ipairs { "release_all", "close" } do
  describe("an acquire that is under way during " .. ending, function()
    local loop, t, kind

    local function start_acquire()
      loop.spawn(function()
        local lease, _, failure = t.coll:acquire(1)
        kind = failure and failure.kind or lease:release()
      end)
    end

    before_each(function()
      loop, kind = loops.polling(), nil
      t = open { proxy = true, client = { host = loop.host } }
    end)

    it("is closed, if it waits for the holder", function()
      local other = assert(t.rivals:acquire(1))
      start_acquire()
      loop.spawn(function()
        loop.sleep(0.05)
        assert(t.client[ending](t.client))
        assert(other:release())
      end)
      loop.run()
      assert.same({ "closed" }, { kind, support.holder(t) })
    end)

    it("is closed and leaves the document free, if its write has landed", function()
      loop.spawn(function()
        assert(t.coll:acquire(2, { create = {} }))
        t.proxy:inject("hold_reply", { commands = { "update" } })
        start_acquire()
        while t.proxy:held() == 0 do
          loop.sleep(0.01)
        end
        assert(t.client[ending](t.client))
        t.proxy:release()
      end)
      loop.run()
      assert.equal("closed", kind)
      assert(t.rivals:acquire(1, { hand_over = false }))
    end)
  end)
end

describe("a script with an unsaved edit", function()
  local SCRIPT = [[
    local uri, name = ...
    local occ = require "mongo_occ"
    local loop = require("mongo_occ.host.polling").new()
    local client = occ.connect(uri, { host = loop, timeout = %s })
    local lease = assert(client:collection(name):acquire(1, {
      timeout = 15,
      on_save = function(lease, is_last) lease.doc.is_last = is_last end,
      on_end = function(_, why) print(why) end,
    }))
    lease.doc.gold = 7
  ]]

  local function start(t, ending, timeout)
    return process.lua_source(SCRIPT:format(timeout or 15) .. ending, { t.uri, t.name })
  end

  for name, ending in pairs {
    ["its end"] = "",
    ["an error"] = "error('oops')",
    ["its end, though it has dropped its client"] = [[
      client, lease = nil, nil
      collectgarbage() collectgarbage()
      assert(not occ.connect(uri):collection(name):get(1).is_last)
    ]],
    ["its end, while a save is under way"] = [[
      lease.doc.gold = 6
      coroutine.wrap(lease.save)(lease)
      lease.doc.gold = 7
    ]],
  } do
    it("saves and releases at " .. name, function()
      local t = open()
      local child = start(t, ending)
      assert.equal(name == "an error" and 1 or 0, child:wait(30), child:stderr())
      assert.equal("released\n", child:stdout())
      assert.same({ 7, true }, { t:stored(1).gold, t:stored(1).is_last, support.holder(t) })
      assert.not_matches("mongo_occ:", child:stderr())
    end)
  end

  local function crash_loop(t, host, run)
    local source = [[
      local uri, name, host = ...
      local client = require("mongo_occ").connect(uri, { host = host })
      local function play()
        assert(client:collection(name):acquire(1)).doc.gold = 7
        assert(client:collection(name):get(1))
        error("oops")
      end
    ]]
    local child = process.lua_source(source .. run, { t.uri, t.name, host })
    child:wait(30)
    assert.matches("oops", child:stderr())
    return child:stderr()
  end

  local with_cqueues = pcall(require, "cqueues") and it or pending
  with_cqueues("saves and releases when an error ends the loop of cqueues", function()
    local t = open()
    crash_loop(t, "cqueues", "assert(require('cqueues').new():wrap(play):loop())")
    assert.same({ 7 }, { t:stored(1).gold, support.holder(t) })
  end)

  local with_luv = pcall(require, "luv") and it or pending
  with_luv("saves and releases when luv exits on an error", function()
    local t = open()
    local log = crash_loop(t, "luv", "coroutine.wrap(play)() require('luv').run()")
    assert.same({ 7 }, { t:stored(1).gold, support.holder(t) })
    assert.not_matches("mongo_occ:", log)
  end)

  it("says so when os.exit leaves it no time", function()
    local t = open()
    local child = start(t, "os.exit(0)")
    child:finish()
    assert.matches("exits with 1 lease.*close", child:stderr())
    child = start(open(), "client:close() os.exit(0)")
    child:finish()
    assert.equal("", child:stderr())
  end)

  it("ends within its timeout in an outage, and says what was not saved", function()
    local t = open { proxy = true }
    local child = start(t, "print('held') io.stdout:flush() os.execute('kill -STOP $PPID')", 0.5)
    child:wait_for_output("held")
    t.proxy:silence()
    clock.wait_until("the script to end", function()
      child:signal("CONT")
      return child:wait(0.05)
    end, 12)
    assert.matches(t.name .. ' 1: .*edits to "gold"', child:stderr())
  end)
end)
