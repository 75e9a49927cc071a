-- Nobody computes a write from the stored copy of a leased document.
local db = require "spec.support.db"
local loop = require "spec.combine.loop"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"

local PAY = { ["$inc"] = { gold = 5 } }
local PIPELINE = { { ["$set"] = { gold = { ["$add"] = { "$gold", 5 } } } } }
local POP = { ["$inc"] = { gold = 5 }, ["$pop"] = { items = 1 } }
local RICH = { gold = { ["$gte"] = 70 } }
local ALLOWED = { while_leased = true }
local RULES = { merge = { gold = "sum" } }

local function pay(doc)
  doc.gold = doc.gold + 5
end

local function paid(doc)
  pay(doc)
  return doc
end

local function with(opts, more)
  local both = {}
  for _, part in ipairs { opts or {}, more } do
    for name, value in pairs(part) do
      both[name] = value
    end
  end
  return both
end

-- The failure of a batch's only document.
local function only(result, message, failure)
  local item = failure and failure.kind == "partial" and failure.items[1]
  return result, item and item.message or message, item or failure
end

local function further(coll, update, opts)
  return coll.client:transact({ { coll, 1000, create = {} } }, function()
    return occ.update(coll, 1, update)
  end, opts)
end

-- Each adds 5 gold to player 1, unless it says what it `leaves`. `doc` is a table of that player.
-- stylua: ignore
local WRITES = {
  { "modify", function(c, _, o) return c:modify(1, pay, o) end },
  { "modify with from", function(c, doc, o) return c:modify(1, pay, with(o, { from = doc })) end },
  { "modify with once", function(c, _, o) return c:modify(1, pay, with(o, { once = "a" })) end },
  { "a modify that deletes", function(c, _, o)
    return c:modify(1, function() return occ.DELETE end, o)
  end, leaves = false },
  { "modify_many", function(c, _, o) return only(c:modify_many({ 1 }, pay, o)) end },
  { "save", function(c, doc, o) return c:save(paid(doc), o) end },
  { "a save that merges", function(c, doc, o) return c:save(paid(doc), with(o, RULES)) end },
  { "save_many", function(c, doc, o) return only(c:save_many({ paid(doc) }, o)) end },
  { "save_atomically", function(c, doc, o) return c.client:save_atomically({ paid(doc) }, o) end },
  { "update_if", function(c, doc, o) return c:update_if(1, doc.version, PAY, o) end },
  { "update_if with a pipeline", function(c, doc, o)
    return c:update_if(1, doc.version, PIPELINE, o)
  end },
  { "find_and_modify_if", function(c, doc, o)
    return c:find_and_modify_if(1, doc.version, PAY, o)
  end },
  { "replace_if", function(c, doc, o) return c:replace_if(1, doc.version, paid(doc), o) end },
  { "delete_if", function(c, doc, o) return c:delete_if(1, doc.version, o) end, leaves = false },
  { "transact", function(c, _, o) return c.client:transact({ { c, 1 } }, pay, o) end },
  { "an unchanged entry", function(c, _, o)
    return c.client:transact({ { c, 1000, create = {} }, { c, 1 } }, function() end, o)
  end, leaves = 100 },
  { "occ.update with a pipeline", function(c, _, o) return further(c, PIPELINE, o) end },
  { "update with a pipeline", function(c, _, o) return c:update(1, PIPELINE, o) end },
  { "update with $pop", function(c, _, o) return c:update(1, POP, o) end },
  { "update with $pop and once", function(c, _, o)
    return c:update(1, POP, with(o, { once = "a" }))
  end },
  { "update of its key's field", function(c, _, o)
    return c:update(occ.where("gold", 100), PAY, o)
  end },
  { "update_first", function(c, _, o) return c:update_first(RICH, PAY, o) end },
  { "a sorted update_first", function(c, _, o)
    return c:update_first(RICH, PAY, with(o, { sort = { gold = 1 } }))
  end },
  { "update_many", function(c, _, o) return c:update_many(RICH, PAY, o) end },
  { "update_many with a pipeline", function(c, _, o)
    return c:update_many({ _id = 1 }, PIPELINE, o)
  end },
}

local function log_in(t, id, options)
  options = with(options, { save_every = false, name = "east" })
  return assert(t.game:acquire(id or 1, options))
end

-- `t.game` is the holder's collection, and `t.coll` a tool's.
local function open(options, rig)
  local t = (rig or db).open(options)
  local settings = options and options.collection or {}
  t.game = t:rival(with(RULES, { version = settings.version, guard = settings.guard }))
  assert(t.game:insert { _id = 1, gold = 100, realm = "north" })
  return t
end

local function kill(t)
  local record = { q = { _id = t:stored(1)._occ.lease.holder }, limit = 1 }
  t:command("delete", "occ_leases", "deletes", { record })
end

local function gold(t, id)
  local stored = t:stored(id or 1)
  return stored and stored.gold or false
end

local function golds(t)
  local list = {}
  for i, doc in ipairs(t:all()) do
    list[i] = doc.gold
  end
  return list
end

-- Runs `check(write, leaves, name)` for each write, on a fresh player 1.
local function for_each_write(t, check)
  for _, case in ipairs(WRITES) do
    local ok, problem = pcall(check, case[2], case.leaves == nil and 105 or case.leaves, case[1])
    local message = type(problem) == "table" and problem.message or problem
    assert(ok, ("%s: %s"):format(case[1], tostring(message)))
    t.other_client:release_all()
    t.game:delete_many(occ.ALL)
    assert(t.game:insert { _id = 1, gold = 100, realm = "north" })
  end
end

-- Player 1 logs in while the call's write is on its way.
local function overtaken(t, work)
  local commands = { "update", "bulkWrite", "delete", "findAndModify" }
  t.proxy:inject("hold_request", { commands = commands, fraction = 1 })
  local call = t:start(work)
  t:run_until(function()
    return t.proxy:held() > 0
  end)
  log_in(t)
  t.proxy:heal()
  t.proxy:release()
  return t:finish(call)
end

local function refuses(t, coll)
  local early = assert(coll:get(1))
  log_in(t)
  local before = t:all()
  for _, case in ipairs(WRITES) do
    -- A table that was read under the lease, and one from before it.
    for _, doc in ipairs { assert(coll:get(1)), assert(occ.unpack(assert(occ.pack(early)))) } do
      local _, message, failure = case[2](coll, doc)
      assert.same(
        { case[1], "leased", "east" },
        { case[1], (failure or {}).kind, (failure or {}).holder }
      )
      assert.matches("while_leased", message)
      assert.same(before, t:all())
    end
  end
end

local function passes_the_dead(t, coll)
  for_each_write(t, function(write, leaves)
    local lease = log_in(t)
    local doc = assert(coll:get(1))
    kill(t)
    assert(write(coll, doc))
    lease.doc.gold = 1
    db.fails(leaves and "lease_lost" or "not_found", lease:save())
    assert.equal(leaves, gold(t))
    assert.is_nil(leaves and coll:holder(assert(coll:get(1))) or nil)
  end)
end

local function allows(t, opts)
  for_each_write(t, function(write, leaves)
    local lease = log_in(t)
    lease.doc.gold = 70
    assert(write(t.coll, assert(t.coll:get(1)), opts))
    assert.equal(leaves ~= false, lease:release() ~= nil)
    assert.equal(leaves and leaves - 30, gold(t))
  end)
end

describe("a write that is computed from a leased document", function()
  it("is leased while the holder lives, and writes nothing", function()
    local t = open()
    refuses(t, t.coll)
  end)

  it("ends the lease of a dead holder, lands, and fences that holder", function()
    local t = open()
    passes_the_dead(t, t.coll)
  end)

  it("does both through a scoped collection, with timestamps", function()
    local options = { collection = { version = { type = "timestamp" } } }
    local t, other = open(options), open(options)
    refuses(t, t.coll:scoped("realm", "north"))
    db.fails("not_found", t.coll:scoped("realm", "south"):modify(1, pay))
    passes_the_dead(other, other.coll:scoped("realm", "north"))
  end)

  it("is merged by the holder with while_leased on the call", function()
    allows(open(), ALLOWED)
  end)

  it(
    "is merged by the holder with while_leased on the collection, unless the call says no",
    function()
      local t = open { collection = ALLOWED }
      allows(t)
      log_in(t)
      db.fails("leased", t.coll:modify(1, pay, { while_leased = false }))
    end
  )

  it("is leased if an acquire comes between its read and its write", function()
    local t = open({ proxy = true }, loop)
    for_each_write(t, function(write, _, name)
      local is_many = name:find("update_many")
      local doc = assert(t.coll:get(1))
      -- One statement writes all matches where none was ever leased, so it cannot say how many.
      local failure = db.fails(
        is_many and "unknown" or "leased",
        overtaken(t, function()
          return write(t.coll, doc)
        end)
      )
      assert.matches("leased", failure.message)
      assert.equal(100, gold(t))
    end)
  end)

  it("does not run the function, but still answers a replay", function()
    local t = open()
    assert(t.coll:modify(1, pay, { once = "a" }))
    assert(t.coll:update(1, PIPELINE, { once = "b" }))
    log_in(t)
    db.fails("leased", t.coll:modify(1, error))
    assert.is_true(select(2, t.coll:modify(1, error, { once = "a" })).replayed)
    assert.is_true(select(2, t.coll:update(1, PIPELINE, { once = "b" })).replayed)
  end)

  it("is leased for the holder's own client, and for a packed copy of its table", function()
    local t = open()
    local lease = log_in(t)
    local copy = assert(occ.unpack(assert(occ.pack(lease.doc))))
    db.fails("leased", t.coll:save(copy))
    db.fails("leased", t.coll:save(paid(copy)))
    kill(t) -- A blocking program that has not called `maintain` is running all the same.
    db.fails("leased", t.game:modify(1, pay))
    assert.equal(100, gold(t))
  end)

  it("waits out a silent holder's grace, if it has the time", function()
    local t = open()
    local lease = log_in(t, 1, { ttl = 0.5 })
    local silent = {
      q = { _id = t:stored(1)._occ.lease.holder },
      u = { ["$set"] = { expires = occ.date_ms((os.time() - 5) * 1000) } },
    }
    t:command("update", "occ_leases", "updates", { silent })
    assert(t.coll:modify(1, pay))
    lease.doc.gold = 1
    db.fails("lease_lost", lease:save())

    log_in(t, 1, { ttl = 30 })
    silent.q._id = t:stored(1)._occ.lease.holder
    t:command("update", "occ_leases", "updates", { silent })
    db.fails("leased", t.coll:modify(1, pay, { timeout = 4 }))
  end)

  it("saves a table that was read under a lease, once that has ended", function()
    local t = open { collection = { guard = "document" } }
    log_in(t)
    local doc = assert(t.coll:get(1))
    kill(t)
    assert(t.coll:save(paid(doc)))
    assert(t.coll:save(paid(doc)))
    assert.is_nil(t.coll:holder(doc))

    local lease = log_in(t)
    doc, lease.doc.gold = assert(t.coll:get(1)), 10
    assert(lease:release())
    db.fails("conflict", t.coll:save(paid(doc)))
    assert.equal(15, assert(t.coll:save(doc, RULES)).gold)
  end)

  for _, fair in ipairs { false, true } do
    it("is decided for each call of a combined group" .. (fair and ", by turns" or ""), function()
      local t = open({ collection = { fair = fair } }, loop)
      local function outcomes(...)
        local calls = {}
        for i, opts in ipairs { ... } do
          calls[i] = t:start(function()
            return t.coll:modify(1, pay, opts)
          end)
        end
        for i, call in ipairs(calls) do
          calls[i] = (select(3, t:finish(call)) or { kind = "ok" }).kind
        end
        return table.concat(calls, " ")
      end
      local lease = log_in(t)
      assert.equal("leased leased ok leased ok ok", outcomes({}, {}, ALLOWED, {}, ALLOWED, ALLOWED))
      kill(t)
      assert.equal("ok ok ok ok", outcomes({}, {}, {}, {}))
      assert.equal(135, gold(t))
      lease.doc.gold = 1
      db.fails("lease_lost", lease:save())
    end)
  end
end)

describe("an online player", function()
  it("cannot have a sword sold from outside that a shop has just bought", function()
    local t = open()
    assert(t.game:update(1, { ["$set"] = { swords = 1 } }))
    assert(t.game:insert { _id = 2, gold = 100, swords = 0 })
    local lease = log_in(t)
    lease.doc.swords, lease.doc.gold = 0, 120
    db.fails(
      "leased",
      t.client:transact({ { t.coll, 1 }, { t.coll, 2 } }, function(seller, buyer)
        seller.swords, seller.gold = seller.swords - 1, seller.gold + 50
        buyer.swords, buyer.gold = buyer.swords + 1, buyer.gold - 50
      end)
    )
    assert(lease:release())
    assert.same({ 120, 100 }, golds(t))
    assert.same({ 0, 0 }, { t:stored(1).swords, t:stored(2).swords })
  end)

  it("is not charged 70 of the 100 gold that are stored, with 30 in the table", function()
    local t, take = open(), { ["$inc"] = { gold = -70 } }
    local lease = log_in(t)
    lease.doc.gold = 30
    db.fails("leased", t.coll:update_first(RICH, take))
    for id, opts in pairs { [2] = {}, [3] = { sort = { _id = 1 } } } do
      assert(t.game:insert { _id = id, gold = 90 })
      assert.equal(id, assert(t.coll:update_first(RICH, take, opts))._id)
    end
    t:put { _id = 4, gold = 90, version = occ.null } -- It has to be read first.
    assert.equal(4, assert(t.coll:update_first(RICH, take))._id)
    assert(lease:release())
    assert.same({ 30, 20, 20, 20 }, golds(t))
  end)

  it("gets an update only if its filter leaves alone what it changes", function()
    local t = open()
    assert(t.game:update(1, { ["$set"] = { bag = { gems = 1 } } }))
    log_in(t)
    local add = { ["$inc"] = { ["bag.gems"] = 1 } }
    for _, filter in ipairs {
      { ["bag.gems"] = 1 },
      { bag = { ["$exists"] = true } },
      { ["$or"] = { { realm = "north" }, { ["$nor"] = { { ["bag.gems"] = 0 } } } } },
      { ["$expr"] = { ["$gt"] = { "$bag.gems", 0 } } },
    } do
      db.fails("leased", t.coll:update_first(filter, add))
    end
    assert(t.coll:update_first({ realm = "north", ["bag.gem"] = { ["$exists"] = false } }, add))
    assert.equal(2, t:stored(1).bag.gems)
  end)
end)

describe("an update_many that is computed", function()
  local SERVERS = { [""] = "shared_replica_set", [", through mongos"] = "shared_cluster" }
  for name, server in pairs(SERVERS) do
    it("writes the other documents first, and says how many" .. name, function()
      local t = open { server = servers[server]() }
      assert(t.game:insert_many { { _id = 2, gold = 100 }, { _id = 3, gold = 100 } })
      log_in(t)
      log_in(t, 3):release()
      local failure = db.fails("leased", t.coll:update_many(RICH, PAY))
      assert.equal(2, failure.matched)
      assert.matches("2 other documents were updated", failure.message)
      assert.same({ 100, 105, 105 }, golds(t))
      kill(t)
      assert.equal(3, t.coll:update_many(RICH, PAY))
      assert.same({ 105, 110, 110 }, golds(t))
    end)
  end

  it("is leased, with a count, if a player comes back between its read and its write", function()
    local t = open({ proxy = true }, loop)
    assert(t.game:insert { _id = 2, gold = 100 })
    assert(log_in(t):release())
    db.fails(
      "leased",
      overtaken(t, function()
        return t.coll:update_many(RICH, PAY)
      end)
    )
    assert.same({ 100, 105 }, golds(t))
  end)

  it("adds no hidden field where nothing was ever leased", function()
    local t = open()
    assert(t.game:update(1, { ["$set"] = { items = { "a", "b" } } }))
    assert.equal(1, t.coll:update_many(occ.ALL, POP))
    assert.equal(1, t.coll:update_many(occ.ALL, PIPELINE))
    assert.same({ _id = 1, gold = 110, realm = "north", items = { "a" }, version = 4 }, t:stored(1))
  end)
end)
