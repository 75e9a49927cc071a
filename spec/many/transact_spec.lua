local clock = require "spec.support.clock"
local db = require "spec.support.db"
local occ = require "mongo_occ"
local process = require "spec.support.process"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local column, increment, seed = support.column, support.increment, support.seed

local BUMP = { ["$inc"] = { n = 100, version = 1 } }

local function pair(coll)
  return { { coll, 1 }, { coll, 2 } }
end

local function move(from, to)
  from.n, to.n = from.n - 1, to.n + 1
end

describe("transact", function()
  local t, other

  before_each(function()
    t = db.open { proxy = true }
    other = t.client:collection(db.unique_name(), db.from_one { receipts = 2 })
    seed(t, 2)
  end)

  it("saves across collections, and opens the transaction only after the function", function()
    assert(other:insert { _id = 1, n = 0 })
    t.proxy:take_names()
    local entries = { { t.coll, 2 }, { other, 1 }, { t.coll, 1 } }
    local docs, info = assert(t.client:transact(entries, function(a, b, c)
      assert.same({ "find", "find" }, t.proxy:take_names())
      a.n, b.n, c.n = 1, 2, 3
    end))
    assert.same({ "update", "update", "update", "commitTransaction" }, t.proxy:take_names())
    info.entries = nil
    assert.same(
      { attempts = 1, changed = true, created = false, replayed = false, inserted = {} },
      info
    )
    assert.same({ t:stored(2), other:get(1), t:stored(1) }, docs)
    assert.same({ 2, 2, 2 }, column(docs, "version"))
    increment(docs[2])
    assert(other:save(docs[2]))
  end)

  it("saves nothing when its last write is refused, and names that document", function()
    assert(other:insert { _id = "last", n = 0 })
    t:command("collMod", other.name, "validator", { n = { ["$lte"] = 0 } })
    local failure =
      db.fails("server", t.client:transact({ { t.coll, 1 }, { other, "last" } }, move))
    assert.equal("last", failure.key)
    assert.same({ _id = 1, n = 0, version = 1 }, t:stored(1))
    assert(t.coll:modify(1, increment)) -- It holds no lock.
  end)

  it("saves nothing when the function declines, raises or stores a bad value", function()
    local function run(finish)
      return t.client:transact(pair(t.coll), function(a, b)
        move(a, b)
        return finish(b)
      end)
    end
    local declined = db.fails(
      "aborted",
      run(function()
        return nil, "no"
      end)
    )
    assert.equal("no", declined.reason)
    assert.equal(
      2,
      db.fails(
        "invalid",
        run(function(b)
          b.n = print
        end)
      ).key
    )
    assert.is_false((pcall(run, error)))
    assert.error_matches(function()
      run(function()
        return { n = 1 }
      end)
    end, "returned a table")
    assert.equal(
      3,
      db.fails("not_found", t.client:transact({ { t.coll, 1 }, { t.coll, 3 } }, error)).key
    )
    assert.same({ 1, 1 }, column(t:all(), "version"))
  end)

  it("starts again after a conflict, up to its attempts", function()
    local runs = 0
    local function raced(a, b)
      runs = runs + 1
      if runs < 3 then
        t:update(2, BUMP)
      end
      move(a, b)
    end
    local failure = db.fails("exhausted", t.client:transact(pair(t.coll), raced, { attempts = 1 }))
    assert.same({ 2, 100 }, { failure.key, failure.current.n })
    assert.equal(2, select(2, t.client:transact(pair(t.coll), raced)).attempts)
    assert.same({ -1, 201 }, column(t:all(), "n"))
  end)

  it("has no write skew through a document that it only read", function()
    -- Either may go off duty while the other stays. The first commit is held back, so both
    -- transactions are open together, and each has seen the other on duty.
    t.proxy:inject("hold_request", { commands = { "commitTransaction" } })
    local first = process.lua_source(
      [[
      local client = assert(require("mongo_occ").connect(arg[1]))
      local coll = client:collection(arg[2])
      assert(client:transact({ { coll, 1 }, { coll, 2 } }, function(me, colleague)
        me.off = not colleague.off
      end, { timeout = 60 }))
    ]],
      { t.uri, t.name }
    )
    clock.wait_until("the first commit", function()
      return t.proxy:held() == 1
    end)
    local function second(timeout)
      return t.other_client:transact(pair(t:rival()), function(colleague, me)
        me.off = not colleague.off
      end, { timeout = timeout })
    end
    local early, _, failure = second(0.5)
    t.proxy:release()
    first:finish()
    assert.is_nil(early)
    assert.not_equal("unknown", failure.kind)
    assert(second(60))
    assert.same({ true, false }, column(t:all(), "off"))
  end)

  it("runs again when a document that it only read has changed", function()
    local docs = assert(t.client:transact(pair(t.coll), function(a, b)
      if b.n == 0 then
        t:update(2, BUMP)
      end
      a.n = b.n
    end))
    assert.equal(100, docs[1].n)
  end)

  it("leaves the bytes of the documents that it only read", function()
    t:put(
      occ.ordered("_id", 3, "version", occ.double(2), "z", 1),
      occ.ordered("_id", 4, "z", 1, "a", 2),
      occ.ordered("_id", 5, "version", occ.null, "z", 1),
      occ.ordered("_id", 6, "version", 2147483647, "z", 1)
    )
    local function bytes()
      return occ.encode { docs = t:all { _id = { ["$gt"] = 1 } } }
    end
    local before, entries = bytes(), {}
    for id = 1, 6 do
      entries[id] = { t.coll, id }
    end
    local docs = assert(t.client:transact(entries, increment))
    assert.equal(before, bytes())
    docs[4].z = 2
    assert(t.coll:save(docs[4]))
  end)

  it("declines only on documents that were stored together", function()
    local runs = 0
    assert(t.client:transact(pair(t.coll), function(a)
      runs = runs + 1
      if a.n == 0 then
        t:update(1, BUMP)
        return nil, "stale"
      end
    end))
    assert.equal(2, runs)
  end)

  it("creates an entry, in a collection that does not exist yet", function()
    local entries = { { t.coll, 1 }, { other, "order", create = { paid = true } } }
    local docs, info = assert(t.client:transact(entries, increment))
    assert.is_true(info.created)
    assert.same({ _id = "order", paid = true, version = 1 }, docs[2])
    assert.same(docs[2], other:get("order"))
  end)

  for name, key in pairs { ["an id"] = "ada", ["a where key"] = occ.where("name", "ada") } do
    it("joins a rival that creates " .. name .. " first", function()
      assert(other:create_index({ name = 1 }, { unique = true }))
      local entries = { { t.coll, 1 }, { other, key, create = { n = 0 } } }
      local docs, info = assert(t.client:transact(entries, function(a, b)
        if b.n == 0 then
          assert(other:insert { _id = "ada", name = "ada", n = 100 })
        end
        move(a, b)
      end))
      assert.same({ 2, false }, { info.attempts, info.created })
      assert.same({ -1, 101 }, column(docs, "n"))
      assert.equal(1, #other:find())
    end)
  end

  it("runs once for a once key, which only the documents that it changes keep", function()
    local first = assert(other:insert { _id = 1, n = 0 }).version
    local entries = { { t.coll, 1 }, { other, 1 } }
    for once, fn in pairs { both = move, first = increment } do
      assert.is_false(select(2, t.client:transact(entries, fn, { once = once })).replayed)
      assert.is_true(select(2, t.client:transact(entries, error, { once = once })).replayed)
    end
    assert.same({ 3, first + 1 }, { t:stored(1).version, other:get(1).version })
  end)

  it("raises for a document given twice, and for other misuse", function()
    t:update(1, { ["$set"] = { name = "ada" } })
    local function raises(pattern, entries, opts)
      assert.error_matches(function()
        t.client:transact(entries, increment, opts)
      end, pattern)
    end
    raises("1 and 2 are the same document", { { t.coll, 9 }, { t.coll, occ.double(9) } })
    local alias = t.client:collection(t.name)
    raises("same document", { { t.coll, 1 }, { alias, occ.where("name", "ada") } })
    raises("another client", { { t.coll, 1 }, { t:rival(), 2 } })
    raises("entry 2 must be", { { t.coll, 1 }, 2 })
    raises("creat", { { t.coll, 1, creat = {} } })
    assert.same({ 0, 0 }, column(t:all(), "n"))
  end)

  it("says that a standalone needs to be a replica set", function()
    local alone = db.open { server = servers.shared_standalone() }
    local docs = support.edited(alone.coll, seed(alone, 2))
    local failure = db.fails("server", alone.client:transact(pair(alone.coll), move))
    assert.matches("needs a replica set", failure.message)
    assert.matches("replica set", db.fails("server", alone.client:save_atomically(docs)).message)
    assert.same({ 0, 0 }, column(alone:all(), "n"))
  end)

  it("keeps the total under transfers from several processes", function()
    local children = {}
    for i = 1, 3 do
      children[i] = process.lua_source(
        [[
        local client = assert(require("mongo_occ").connect(arg[1], { timeout = 60 }))
        local coll, me = client:collection(arg[2]), tonumber(arg[3])
        for round = 1, 15 do
          local from, to = (me + round) % 3 + 1, (me + round + 1) % 3 + 1
          local entries = { { coll, from, create = { n = 0 } }, { coll, to, create = { n = 0 } } }
          assert(client:transact(entries, function(a, b)
            a.n, b.n, a.sent = a.n - round, b.n + round, (a.sent or 0) + 1
          end))
        end
      ]],
        { t.server:uri(t.database), t.name, i }
      )
    end
    local total, sent = 0, 0
    for _, child in ipairs(children) do
      child:finish()
    end
    for _, account in ipairs(t:all()) do
      total, sent = total + account.n, sent + account.sent
    end
    assert.same({ 0, 45 }, { total, sent })
  end)
end)
