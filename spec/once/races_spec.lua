-- The order of commands is the same on every runtime.
if os.getenv("OCC_RUNTIME") ~= "5.4" then
  return
end

local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"
local support = require "spec.once.support"

local FULL, QUICK = support.FULL, support.QUICK
local calls, fill, holds, is_replayed =
  support.calls, support.fill, support.holds, support.is_replayed

-- `t.coll` is behind a proxy. It has used one key, so it has nothing left to set up.
local function open(keys, server)
  local t =
    support.open { proxy = true, server = server, uri = QUICK, client = { host = loop.host } }
  t.direct = db.connect(t.server:uri(t.database, QUICK)):collection(t.name)
  assert(t.coll:modify("other", function() end, { once = "first", create = {} }))
  fill(t.direct, "k", keys)
  return t
end

-- Runs `meanwhile` while the proxy holds up one step of the call.
local function interrupt(t, step, call, meanwhile)
  t.proxy:inject(step[1], { commands = { step[2] }, skip = step.skip })
  return loop.run({
    call,
    function()
      loop.wait_for_held(t.proxy)
      meanwhile()
      t.proxy:release()
    end,
  })[1]
end

describe("a repeat that races its original and a trim", function()
  for name, write in pairs { modify = "update", update = "findAndModify", transact = "update" } do
    for moment, step in pairs {
      ["after its read, before the first trim"] = { "hold_reply", "find", keys = 0 },
      ["after its read"] = { "hold_reply", "find", keys = FULL + 1 },
      ["after its look in the archive"] = { "hold_reply", "find", skip = 1, keys = FULL + 1 },
      ["as it writes"] = { "hold_request", write, keys = FULL + 1 },
    } do
      it(("is a replay when it overtakes %s %s"):format(name, moment), function()
        local t = open(step.keys)
        local results = interrupt(t, step, function()
          return calls[name](t.coll, { once = "a" })
        end, function()
          assert(calls.update(t.direct, { once = "a" }))
          fill(t.direct, "later", FULL)
          assert.is_false(holds(t, "a"))
        end)
        local total = step.keys + 1 + FULL
        assert.same({ total, true }, { assert(results[1], results[2]).n, results[2].replayed })
        assert.equal(total, t:stored(1).n)
      end)
    end
  end

  it("lets an update land past other keys and a trim, with no second try", function()
    local t = open(FULL + 14)
    t.proxy:take_names()
    interrupt(t, { "hold_request", "findAndModify" }, function()
      assert(calls.update(t.coll, { once = "a" }))
    end, function()
      fill(t.direct, "later", 4)
      assert.is_false(holds(t, "k17"))
    end)
    assert.same({ "find", "find", "findAndModify" }, t.proxy:take_names())
  end)

  it("sends an update that a trim has overtaken again, still with no version to lose on", function()
    local t = open(FULL + 1)
    t.proxy:inject("hold_request", { commands = { "findAndModify" }, times = 2, copies = false })
    loop.run {
      function()
        assert(calls.update(t.coll, { once = "a", timeout = 60 }))
      end,
      function()
        for round, others in ipairs { FULL, 1 } do
          loop.wait_for_held(t.proxy)
          fill(t.direct, round .. "-", others)
          t.proxy:release()
        end
      end,
    }
    assert.same({ 2 * FULL + 3, 0 }, { t:stored(1).n, t.client:stats().retries })
  end)

  it("refuses a late copy of an update whose key has been archived since", function()
    local t = open(FULL + 1, servers.shared_standalone())
    t.proxy:inject("late_request", { commands = { "findAndModify" } })
    db.fails("unknown", calls.update(t.coll, { once = "a" }))
    assert.is_false(is_replayed(calls.update, t.direct, "a"))
    fill(t.direct, "later", FULL)
    t.proxy:release()
    assert.equal(2 * FULL + 2, t:stored(1).n)
  end)

  it("applies each key once among clients that race with every call", function()
    local t, tasks = support.open(), {}
    for _, call in pairs(calls) do
      local client = db.connect(t.server:uri(t.database, QUICK), { host = loop.host })
      for first = 1, 2 do
        tasks[#tasks + 1] = function()
          for i = first, 3 * FULL, 2 do
            assert(call(client:collection(t.name), { once = "k" .. i, timeout = 60 }))
          end
        end
      end
    end
    loop.run(tasks)
    assert.equal(3 * FULL, t:stored(1).n)
  end)
end)

describe("a trim", function()
  local function remembers_all(t, count)
    for i = 1, count do
      assert.is_true(is_replayed(calls.update, t.direct, "k" .. i))
    end
  end

  -- With the server out of reach until the deadline, the caller does no more than a dead one would.
  for _, command in ipairs { "insert", "update", "findAndModify" } do
    for _, fault in ipairs { "cut_reply", "late_request" } do
      it(("forgets nothing if its call ends at a %s of the %s"):format(fault, command), function()
        local t = open(FULL, servers.shared_standalone())
        t.proxy:inject(fault, { commands = { command }, refuse = 60 })
        assert.is_nil((calls.update(t.coll, { once = "a", timeout = 0.3 })))
        remembers_all(t, FULL)
        assert(calls.update(t.direct, { once = "a" }))
        fill(t.direct, "later", FULL)
        t.proxy:release()
        remembers_all(t, FULL)
        assert.is_true(is_replayed(calls.modify, t.direct, "a"))
        assert.equal(2 * FULL + 1, t:stored(1).n)
      end)
    end
  end

  it("takes nothing out that the archive may lack, and does not fail its call", function()
    local t = open(FULL, servers.shared_standalone())
    t.proxy:inject("cut_request", { commands = { "insert" } })
    assert.is_false(is_replayed(calls.modify, t.coll, "a"))
    assert.is_true(holds(t, "k1"))
    assert.is_false(is_replayed(calls.modify, t.coll, "b"))
    assert.is_false(holds(t, "k1"))
    remembers_all(t, FULL)
  end)

  it("loses to another that is first to name the archive", function()
    local t = open(FULL)
    interrupt(t, { "hold_request", "update" }, function()
      assert(calls.update(t.coll, { once = "a" }))
    end, function()
      fill(t.direct, "later", FULL / 2 + 1)
    end)
    remembers_all(t, FULL)
    assert.is_true(is_replayed(calls.update, t.direct, "later1"))
  end)

  it("does not give its keys to a document that was made again", function()
    local t = open(FULL)
    interrupt(t, { "hold_request", "update" }, function()
      assert(calls.update(t.coll, { once = "a" }))
    end, function()
      assert(t.direct:delete(1))
      assert(t.direct:insert { _id = 1, n = 0 })
    end)
    fill(t.direct, "k", 1)
  end)

  it("fails its call, with nothing changed, if the archive cannot be read", function()
    local t = open(FULL + 1)
    t:fail_command(
      { failCommands = { "find" }, errorCode = 8, namespace = "test.occ_once" },
      "alwaysOn"
    )
    for _, call in pairs(calls) do
      db.fails("server", call(t.coll, { once = "k1" }))
    end
    assert.equal(FULL + 1, t:stored(1).n)
  end)
end)

describe("once, for a user with few rights", function()
  it("names each missing right before anything is written, and needs no more", function()
    local server = servers.secured()
    local root = db.connect(server:uri("shop"))
    local function run(...)
      return assert(root:command(occ.ordered(...)))
    end
    local function grant(verb, collection, ...)
      local privilege = { resource = { db = "shop", collection = collection }, actions = { ... } }
      run(verb, "clerk", "privileges", { privilege })
    end
    run("createRole", "clerk", "privileges", occ.array(), "roles", occ.array())
    run("createUser", "clerk", "pwd", "secret", "roles", { "clerk" })
    grant("grantPrivilegesToRole", "tills", "find", "update")
    local tills = root:collection("tills")
    assert(tills:insert { _id = 1, n = 0 })
    local function open_as_clerk()
      local login = { user = "clerk", password = "secret", authSource = "shop", w = 1 }
      return db.connect(server:uri("shop", login)):collection("tills")
    end

    local coll = open_as_clerk()
    for _, right in ipairs { "find", "update", "insert", "createIndex" } do
      for _, call in ipairs { calls.modify, calls.update, calls.modify_many } do
        local failure = db.fails("server", call(coll, { once = "a" }))
        assert.matches(('"%s" on the collection shop.occ_once'):format(right), failure.message)
      end
      grant("grantPrivilegesToRole", "occ_once", right)
    end
    assert.equal(0, tills:get(1).n)
    fill(coll, "k", FULL)

    -- An index that is there already need only be seen.
    grant("revokePrivilegesFromRole", "occ_once", "createIndex")
    assert.matches("listIndexes", select(2, calls.modify(open_as_clerk(), { once = "a" })))
    grant("grantPrivilegesToRole", "occ_once", "listIndexes")
    assert.is_true(is_replayed(calls.modify, open_as_clerk(), "k1"))

    grant("revokePrivilegesFromRole", "occ_once", "insert")
    assert.matches('"insert"', db.fails("server", calls.modify(coll, { once = "a" })).message)
    assert.equal(FULL, tills:get(1).n)
  end)
end)
