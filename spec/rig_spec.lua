-- The safety specs mean something only if the rig's faults are real.
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"
local servers = require "spec.support.servers"

describe("the rig's ports", function()
  it("are not given to two processes, though no server listens on them yet", function()
    local ours = {}
    for _ = 1, 300 do
      ours[scratch.port()] = true
    end
    local source = 'for _ = 1, 1000 do print(require("spec.support.scratch").port()) end'
    local count = 0
    for port in process.lua_source(source):finish():gmatch("%d+") do
      assert.is_nil(ours[tonumber(port)])
      count = count + 1
    end
    assert.equal(1000, count)
  end)
end)

describe("the rig's proxy", function()
  local t

  -- A bare command, which neither the driver nor the library sends twice.
  local function insert(id, timeout, text)
    local command = occ.ordered("insert", t.name, "documents", { { _id = id, text = text } })
    return t.client:command(command, { timeout = timeout })
  end

  local function wait_for_document(id)
    return clock.wait_until("the document", function()
      return t:stored(id)
    end)
  end

  before_each(function()
    t = db.open { server = servers.shared_standalone(), proxy = true }
    assert(insert(0))
    t.proxy:take_commands()
  end)

  it("passes large messages both ways, and records each command", function()
    local text = ("x"):rep(8000000)
    assert(insert(1, 60, text))
    assert.is_true(assert(t.coll:get(1)).text == text)
    local commands = t.proxy:take_commands()
    assert.same(
      { "insert", "find", "flush" },
      { commands[1].name, commands[2].name, commands[3].name, commands[4] }
    )
    assert.near(#text, commands[1].size, 500)
  end)

  it("cuts a request before the server sees it", function()
    t.proxy:inject("cut_request", { commands = { "insert" }, skip = 1 })
    assert(insert(1))
    assert.is_nil((insert(2)))
    assert(insert(3))
    assert.is_nil(t:stored(2))
    assert.same({ total = 1, cut_request = 1 }, t.proxy:faults())
  end)

  it("cuts a reply after the server ran the command", function()
    t.proxy:inject("cut_reply")
    assert.is_nil((insert(1)))
    assert.truthy(t:stored(1))
  end)

  it("swallows a reply, so that the call lasts until its deadline", function()
    t.proxy:inject("swallow_reply")
    local started = clock.now()
    assert.is_nil((insert(1, 0.5)))
    assert.is_true(clock.now() - started >= 0.45)
    wait_for_document(1)
  end)

  it("delivers a request after its call has failed", function()
    t.proxy:inject("late_request")
    assert.is_nil((insert(1)))
    assert.is_nil(t:stored(1))
    assert.equal(1, t.proxy:held())
    t.proxy:release()
    assert.truthy(t:stored(1))

    t.proxy:inject("late_request", { delay = 0.1 })
    assert.is_nil((insert(2)))
    wait_for_document(2)
  end)

  for _, fault in ipairs { "hold_request", "hold_reply" } do
    it("delays a call with " .. fault, function()
      t.proxy:inject(fault, { delay = 0.2 })
      local started = clock.now()
      assert(insert(1))
      assert.is_true(clock.now() - started >= 0.19)
    end)
  end

  it("refuses connections from a fault on, until it is healed", function()
    t.proxy:inject("cut_reply", { refuse = 600 })
    assert.is_nil((insert(1)))
    db.fails("unavailable", t.coll:get(1, { timeout = 0.3 }))
    t.proxy:heal()
    assert(t.coll:get(1))
  end)

  it("goes silent, and delivers what was sent when it is healed", function()
    t.proxy:silence()
    assert.is_nil((insert(1, 0.3)))
    assert.is_nil(t:stored(1))
    t.proxy:heal()
    wait_for_document(1)
  end)

  it("breaks the same fraction of commands for the same seed", function()
    local function pattern()
      t = db.open { server = servers.shared_standalone(), proxy = true }
      t.proxy:inject("hold_reply", { fraction = 0.5, delay = 0 })
      for id = 1, 40 do
        assert(insert(id))
      end
      assert.near(20, t.proxy:faults().total, 12)
      return t.proxy:take_commands()
    end
    local first, second = pattern(), pattern()
    for i = 1, 40 do
      assert.equal(first[i].fault, second[i].fault)
    end
  end)

  it("rejects a misspelt fault or field", function()
    assert.error_matches(function()
      t.proxy:inject("cut_replies")
    end, "no fault named cut_replies")
    assert.error_matches(function()
      t.proxy:inject("cut_reply", { command = "insert" })
    end, "no field named command")
  end)
end)

describe("the rig's partitioned set", function()
  it("leaves clients with an old primary, whose lone write is rolled back at the heal", function()
    local set = servers.partitioned_set { election_timeout = 60 }
    local function run(client, ...)
      return assert(client:command(occ.ordered(...), { timeout = 30 }))
    end
    local function insert(client, id, w)
      run(client, "insert", "c", "documents", { { _id = id } }, "writeConcern", { w = w })
    end
    local function ids(client)
      return run(client, "distinct", "c", "key", "_id").values
    end
    local client, old = db.connect(set:uri()), set:primary()
    insert(client, "all", 3)

    for _, node in ipairs(set:others(old)) do
      set:silence(node)
    end
    set:isolate(old)
    local new = set:replace(old)
    insert(db.connect(new:uri()), "new", "majority")
    insert(client, "old", 1)
    assert.same({ "all", "old" }, ids(client))

    assert.equal(new, set:heal())
    local later = db.connect(set:uri())
    insert(later, "then", 3)
    assert.same({ "all", "new", "then" }, ids(later))
  end)
end)

describe("the rig", function()
  it("fails commands of the spec's own client only", function()
    local t = db.open()
    t:put { _id = 1 }
    local switch_off = t:fail_command({ failCommands = { "find" }, errorCode = 2 }, "alwaysOn")
    assert.equal(2, db.fails("server", t.coll:get(1)).code)
    assert(t:rival():get(1))
    switch_off()
    assert(t.coll:get(1))
  end)

  it("does not take a success, or another kind, for the expected failure", function()
    local t = db.open()
    assert.error_matches(function()
      db.fails("conflict", t.coll:get(1))
    end, "got not_found")
    assert.error_matches(function()
      db.fails("conflict", t.coll:insert { _id = 1 })
    end, "the call returned")
  end)

  it("leaves no process and no file behind a runner that is killed", function()
    local runner = process.lua_source [[
      local child = require("spec.support.process").spawn { "sleep", 600 }
      print(child.pid .. " " .. child.job .. " ready")
      io.stdout:flush()
      child:wait(600)
    ]]
    local pid, job = runner:wait_for_output("%d+ .* ready"):match("(%d+) (.*) ready")
    local function gone()
      return not scratch.read("/proc/" .. pid .. "/stat") and not scratch.read(job .. "/pid")
    end
    assert.is_false(gone())
    runner:kill()
    clock.wait_until("the janitor", gone)
  end)
end)
