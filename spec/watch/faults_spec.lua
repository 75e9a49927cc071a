-- The feed through faults. It is all in C, so one runtime will do.
local support = require "spec.watch.support"
if not support.is_main_runtime() then
  return
end

local child = require "spec.faults.support.child"
local db = require "spec.support.db"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"

local INCREMENT = support.INCREMENT

-- Each fault is followed by two updates, which a stream and a waiter must both see.
local function check_through(t, faults, has_stream)
  local stream, version = has_stream ~= false and assert(t.coll:watch()), 1
  for _, fault in ipairs(faults) do
    local doc = support.during(function()
      return t.coll:wait(1, version, { timeout = 30 })
    end, function()
      fault()
      assert(t.rivals:update(1, INCREMENT))
    end)
    assert.equal(version + 1, doc.version)
    assert(t.rivals:update(1, INCREMENT))
    for _ = 1, 2 do
      version = version + 1
      assert.equal(version, stream and assert(stream:next { timeout = 30 }).version or version)
    end
  end
  if stream then
    db.fails("unchanged", stream:next { timeout = 0.1 })
  end
end

describe("a feed", function()
  it("loses and repeats nothing when a reply is cut or swallowed, or its cursor killed", function()
    local t = support.open { proxy = true }
    local function inject(fault)
      return function()
        t.proxy:inject(fault, { commands = { "feed" } })
      end
    end
    check_through(t, {
      inject("cut_reply"),
      inject("swallow_reply"),
      function()
        for _, cursor in ipairs(support.streams(t)) do
          t:command("killCursors", t.name, "cursors", { occ.int64(cursor._id) })
        end
      end,
    })
    assert.equal(2, t.proxy:faults().total)
  end)

  it("follows an election, and leaves a primary that is cut off but still answers", function()
    local set = servers.partitioned_set { election_timeout = 60, record = false }
    local t = support.open { server = set, uri = { heartbeatFrequencyMS = 500 } }
    t.rivals = db.connect(set:uri(t.database, { heartbeatFrequencyMS = 500 })):collection(t.name)
    check_through(t, {
      function()
        set:step_down()
      end,
      function()
        local old = set:primary()
        set:isolate(old)
        local new = set:replace(old)
        t.rivals = db.connect(new:uri(t.database)):collection(t.name)
      end,
    })
  end)

  it("polls for a user who may not stream", function()
    local t = support.open()
    t:fail_command({ failCommands = { "aggregate" }, errorCode = 13 }, "alwaysOn")
    check_through(t, { function() end }, false)
    assert.equal(13, db.fails("server", t.coll:watch()).code)
  end)

  it("tells a waiter of a drop", function()
    local t = support.open()
    db.fails(
      "not_found",
      support.during(function()
        return t.coll:wait(1, 1, { timeout = 8 })
      end, function()
        t:command("drop", t.name)
      end)
    )
  end)

  it("starts afresh in the child of a fork, and goes on in the parent #fork", function()
    local t = support.open()
    local output = child.run(
      [[
      local occ, probe = require "mongo_occ", require "probe"
      local coll = assert(occ.connect(arg[1])):collection(arg[2])
      local stream = assert(coll:watch())
      assert(not coll:wait(1, 1, { timeout = 0.2 }))
      local pid = probe.fork()
      if pid == 0 then
        assert(coll:update(1, { ["$inc"] = { n = 1 } }))
        print("child", assert(stream:next()).version, assert(coll:wait(1, 2)).version)
        probe.leave()
      end
      assert(coll:wait(1, 1))
      assert(stream:next())
      assert(not coll:wait(1, 2, { timeout = 0.5 }))
      assert(coll:update(1, { ["$inc"] = { n = 1 } }))
      assert(probe.wait(pid) == 0)
      print("parent", assert(stream:next()).version)
    ]],
      t.uri,
      t.name
    )
    assert.equal("child\t2\t3\nparent\t3\n", output)
  end)
end)
