local db = require "spec.support.db"
local loop = require "spec.combine.loop"
local occ = require "mongo_occ"
local on_one_runtime = require("spec.many.support").on_one_runtime
local process = require "spec.support.process"
local support = require "spec.leases.support"

local COMMIT = { "commitTransaction" }
local ONE_ATTEMPT = { attempts = 1 }

describe("a trade", function()
  local t, ada, events, runs

  local function open(options, lease_options)
    t, runs = loop.open(options), 0
    t.rivals = t:rival(options and options.collection)
    assert(t.rivals:insert_many {
      { _id = "ada", gold = 100, bag = { "cape" }, hunts = 0 },
      { _id = "bob", gold = 100, bag = { "sword" } },
    })
    lease_options, events = support.watched(lease_options)
    ada = assert(t.coll:acquire("ada", lease_options))
  end

  local function buy(buyer, seller)
    runs = runs + 1
    if buyer.gold < 50 or not seller.bag[1] then
      return nil, "no deal"
    end
    buyer.gold, seller.gold = buyer.gold - 50, seller.gold + 50
    table.insert(buyer.bag, table.remove(seller.bag))
  end

  local function trade(fn, opts)
    return t.client:transact({ ada, { t.coll, "bob" } }, fn, opts)
  end

  -- The same function, but its first run loses to another writer.
  local function doomed(fn)
    local is_first = true
    return function(...)
      assert(not is_first or t.rivals:update("bob", { ["$inc"] = { visits = 1 } }))
      is_first = false
      return fn(...)
    end
  end

  -- Returns once the function has, and before the transaction has ended.
  local function begin(fn, opts, entries)
    local has_run = false
    local call = t:start(function()
      return t.client:transact(entries or { ada, { t.coll, "bob" } }, function(...)
        has_run = true
        return fn(...)
      end, opts)
    end)
    t:run_until(function()
      return has_run
    end)
    return call
  end

  local function goods(doc)
    return doc.gold .. " " .. table.concat(doc.bag, " ")
  end

  local function check_stored(of_ada, of_bob)
    assert.same({ of_ada, of_bob }, { goods(t:stored("ada")), goods(t:stored("bob")) })
  end

  local function await_end()
    t:run_until(function()
      return events[#events] == "unsaveable" and not support.holder(t, "ada")
    end)
  end

  it("gives its function a copy, and commits unsaved play with the rest", function()
    open()
    local bag = ada.doc.bag
    ada.doc.hunts = 3
    local docs, info = assert(trade(function(copy, bob)
      assert.same({ 3, false }, { copy.hunts, rawequal(copy, ada.doc) })
      buy(copy, bob)
      assert.same({ "bag", "gold" }, t.coll:changes(copy))
      assert.equal(100, ada.doc.gold)
    end))
    assert.equal(ada.doc, docs[1])
    assert.equal(bag, ada.doc.bag)
    assert.same({ "50 cape sword", true }, { goods(ada.doc), info.entries[1].changed })
    check_stored("50 cape sword", "150 ")
    assert.same({ 3, {} }, { t:stored("ada").hunts, t.coll:changes(ada.doc) })
    ada.doc.hunts = 4
    assert(ada:release())
    assert.same({ 4, { "released" } }, { t:stored("ada").hunts, events })
  end)

  it("commits what on_save has stamped", function()
    open(nil, {
      on_save = function(lease)
        lease.doc.hunts = 9
      end,
    })
    assert(trade(buy))
    assert.equal(9, t:stored("ada").hunts)
  end)

  for _, type in ipairs { "timestamp", "date", "uuid" } do
    it("takes two leases, with versions of type " .. type, function()
      open { collection = { version = { type = type } } }
      local bob = assert(t.coll:acquire("bob"))
      assert(t.client:transact({ ada, bob }, buy, { once = "k" }))
      check_stored("50 cape sword", "150 ")
      assert(t.client:transact({ bob, ada }, buy))
      assert(t.client:release_all())
      check_stored("100 cape", "100 sword")
    end)
  end

  it("leaves the table alone if its function declines or raises, or validate refuses", function()
    local function is_solvent(doc)
      return doc.gold >= 0
    end
    open { collection = { validate = is_solvent } }
    local function overspend(ending)
      return trade(function(copy)
        copy.gold = -1
        return ending(copy)
      end)
    end
    db.fails("aborted", overspend(is_solvent))
    db.fails("invalid", overspend(function() end))
    assert.is_false((pcall(overspend, error)))
    assert.error_matches(function()
      overspend(occ.delete)
    end, "release it first")
    assert.same({ {}, {} }, { t.coll:changes(ada.doc), events })
  end)

  it("raises for a lease that is listed twice, or for its table in its place", function()
    open()
    assert.error_matches(function()
      t.client:transact({ ada, { t.coll, "ada" } }, buy)
    end, "same document")
    assert.error_matches(function()
      t.client:transact({ ada.doc }, buy)
    end, "or a lease")
  end)

  it("puts its edits into the table as soon as its function returns", function()
    open()
    local call = begin(buy)
    assert.same({ "50 cape sword" }, { goods(ada.doc), call.results })
    ada.doc.gold = 45
    assert(t:finish(call))
    check_stored("50 cape sword", "150 ")
    assert.same({ "gold" }, t.coll:changes(ada.doc))
  end)

  it("runs again only if play has changed the same paths while it waited", function()
    open()
    local function slowly(...)
      buy(...)
      t:sleep(runs <= 2 and 0.001 or 0)
    end
    local call = begin(slowly)
    ada.doc.gold = 50 -- Just what the function has made of it.
    t:run_until(function()
      return runs == 2
    end)
    ada.doc.hunts = 1
    assert(ada:save())
    assert(t:finish(call))
    assert.same({ 2, 1 }, { runs, t:stored("ada").hunts })
    check_stored("0 cape sword", "150 ")
  end)

  it("stores nothing of a conflict at a later release, and keeps other play", function()
    open()
    local call = begin(doomed(buy), ONE_ATTEMPT)
    ada.doc.gold, ada.doc.hunts = ada.doc.gold + 7, 1
    table.insert(ada.doc.bag, "ring")
    db.fails("exhausted", t:finish(call))
    assert.equal("107 cape ring", goods(ada.doc))
    assert(ada:release())
    check_stored("107 cape ring", "100 sword")
    assert.equal(1, t:stored("ada").hunts)
  end)

  it("is applied once when it runs again after a conflict", function()
    open()
    local call = begin(doomed(buy))
    ada.doc.gold = ada.doc.gold + 7
    assert(t:finish(call))
    check_stored("57 cape sword", "150 ")
  end)

  it("is taken out of both tables when a further write fails", function()
    open()
    local bob = assert(t.coll:acquire("bob"))
    db.fails(
      "not_found",
      t.client:transact({ ada, bob }, function(...)
        buy(...)
        return { occ.update(t.coll, "tax", { ["$inc"] = { gold = 1 } }) }
      end)
    )
    assert.same({ "100 cape", "100 sword" }, { goods(ada.doc), goods(bob.doc) })
  end)

  for name, play in pairs {
    ["spent the gold"] = function(doc)
      doc.gold = 20
    end,
    ["moved the item"] = function(doc)
      doc.weapon = table.remove(doc.bag)
    end,
    ["left a value that cannot be stored"] = function(doc)
      doc.name = "\255"
    end,
  } do
    it("that fails ends the lease if play has " .. name, function()
      open()
      local call = begin(doomed(function(copy, bob)
        copy.gold, bob.gold = 200, 0
        table.insert(copy.bag, table.remove(bob.bag))
      end))
      play(ada.doc)
      db.fails("lease_lost", t:finish(call))
      ada.doc.name = nil
      db.fails("lease_lost", ada:save())
      await_end()
      check_stored("100 cape", "100 sword")
      local tables, infos = assert(t.coll:unsaved("ada"))
      assert.equal(ada.doc.gold, tables[1].gold)
      assert.matches(name:find("value") and "UTF%-8" or "until transact returns", infos[1].reason)
    end)
  end

  it("is not built on by a second trade until it has landed", function()
    open()
    assert(t.rivals:insert { _id = "cy", gold = 100, bag = occ.array() })
    local first = begin(doomed(buy), ONE_ATTEMPT)
    local second = t:start(function()
      return t.client:transact({ { t.coll, "cy" }, ada }, buy)
    end)
    db.fails("exhausted", t:finish(first))
    assert(t:finish(second))
    check_stored("150 ", "100 sword")
    assert.equal("50 cape", goods(t:stored("cy")))
  end)

  for name, interrupt in pairs {
    ["a save"] = function()
      return ada:save()
    end,
    ["a release"] = function()
      return ada:release()
    end,
    ["release_all"] = function()
      return t.client:release_all()
    end,
    ["a hand-over"] = function()
      local lease = db.connect(t.uri, { host = t.host }):collection(t.name):acquire("ada")
      return lease and lease:release()
    end,
    ["a background save"] = function()
      repeat
        t:sleep(0.01)
      until t:stored("ada").hunts == 1
      return true
    end,
  } do
    for _, lands in ipairs { true, false } do
      it(
        ("whose caller is killed is %s by %s"):format(lands and "kept" or "undone", name),
        function()
          open(nil, { ttl = 1.5, save_every = name == "a background save" and 0.05 })
          begin(lands and buy or doomed(buy)).killed = true
          ada.doc.hunts = 1
          assert(t:finish(t:start(interrupt)))
          check_stored(lands and "50 cape sword" or "100 cape", lands and "150 " or "100 sword")
          assert.equal(1, t:stored("ada").hunts)
        end
      )
    end
  end

  it(
    "is lease_lost, and edits nothing, if the lease has ended while its function waited",
    function()
      open()
      db.fails(
        "lease_lost",
        trade(function(...)
          assert(ada:release())
          return buy(...)
        end)
      )
      assert.not_matches("keeps its edits", db.fails("lease_lost", trade(buy)).message)
      assert.same({ 1, "100 cape" }, { runs, goods(ada.doc) })
      check_stored("100 cape", "100 sword")
    end
  )

  for _, lands in ipairs { true, false } do
    it(("is %s when its script ends in the middle"):format(lands and "kept" or "undone"), function()
      open()
      assert(ada:release())
      local source = [[
        local occ, loop = require "mongo_occ", require("mongo_occ.host.polling").new()
        local client = assert(occ.connect(arg[1], { host = loop }))
        local players, has_run = client:collection(arg[2]), false
        local lease = assert(players:acquire("ada"))
        loop.spawn(function()
          client:transact({ lease, { players, "bob" } }, function(ada, bob)
            ada.gold, bob.gold, has_run = 50, 150, true
            return { occ.insert(players, { _id = arg[3] }) }
          end)
        end)
        repeat loop.poll() until has_run
        lease.doc.gold = lease.doc.gold + 7
      ]]
      process.lua_source(source, { t.uri, t.name, lands and "receipt" or "bob" }):finish()
      check_stored(lands and "57 cape" or "107 cape", lands and "150 sword" or "100 sword")
      assert.is_nil(support.holder(t, "ada"))
    end)
  end

  it("stores nothing once another holder has the document", function()
    open()
    db.fails(
      "lease_lost",
      trade(function(...)
        local holder = { q = { _id = t:stored("ada")._occ.lease.holder }, limit = 1 }
        t:command("delete", "occ_leases", "deletes", { holder })
        assert(assert(t.rivals:acquire("ada")):release())
        return buy(...)
      end)
    )
    assert.same({ "100 cape", { "lost" } }, { goods(ada.doc), events })
    check_stored("100 cape", "100 sword")
  end)

  it("does not fail with a save's advice if it cannot read what others have changed", function()
    open { proxy = true }
    assert(t.rivals:update("ada", { ["$inc"] = { gold = 1 } }))
    t.proxy:inject("cut_request", { commands = { "find" }, skip = 1, fraction = 1 })
    local failure = db.fails("unavailable", t.client:transact({ ada }, error, { timeout = 0.5 }))
    assert.not_matches("keeps its edits", failure.message)
    t.proxy:heal()
  end)

  it("keeps operators from outside, whether they come before it or during it", function()
    open()
    local gift = { ["$inc"] = { gold = 500 } }
    ada.doc.gold = 10
    assert(t.rivals:update("ada", gift))
    assert(trade(function(...)
      assert(runs > 0 or t.rivals:update("ada", gift))
      return buy(...)
    end))
    assert.same({ 2, "960 cape sword" }, { runs, goods(ada.doc) })
    assert.same({ "changed gold", "changed gold" }, events)
    check_stored("960 cape sword", "150 ")
  end)

  it("reaches a leased table with occ.update, even that of an entry", function()
    open()
    local bob, gift = assert(t.coll:acquire("bob")), { ["$inc"] = { gold = 5 } }
    ada.doc.gold, bob.doc.gold = 10, 20
    assert(t.client:transact({ ada }, function(copy)
      copy.gold = copy.gold - 10
      return { occ.update(t.coll, "bob", gift), occ.update(t.coll, "ada", gift) }
    end, ONE_ATTEMPT))
    assert.equal(5, ada.doc.gold)
    ada.doc.gold = ada.doc.gold + 1
    assert(t.client:release_all())
    check_stored("6 cape", "25 sword")
  end)

  on_one_runtime(describe, "that ends unknown", function()
    local function doubt(fault, opts)
      open { proxy = true }
      t.proxy:inject(fault, { commands = { "commitTransaction", "find" }, skip = 1, fraction = 1 })
      local call = begin(buy, opts)
      db.fails("unknown", t:finish(call))
      ada.doc.gold = ada.doc.gold + 7
      assert.equal("57 cape sword", goods(ada.doc))
    end

    it("and has landed is kept", function()
      doubt("cut_reply", { timeout = 0.5 })
      t.proxy:heal()
      assert(ada:release())
      check_stored("57 cape sword", "150 ")
    end)

    it("makes the next trade unavailable while no server can tell its outcome", function()
      doubt("cut_request", { timeout = 0.5 })
      local stop = t:fail_command({ failCommands = COMMIT, errorCode = 13 }, "alwaysOn")
      t.proxy:heal()
      db.fails("unavailable", trade(buy))
      stop()
      assert(ada:release())
      check_stored("57 cape sword", "150 ")
    end)

    it("and never lands is taken out", function()
      doubt("cut_request", { timeout = 0.5 })
      local stages = { { ["$currentOp"] = {} }, { ["$match"] = { appName = t.app_name } } }
      for _, op in
        ipairs(t.server:admin("aggregate", 1, "pipeline", stages, "cursor", {}).cursor.firstBatch)
      do
        assert(not op.transaction or t.server:admin("killSessions", { { id = op.lsid.id } }))
      end
      assert(t.rivals:update("bob", { ["$inc"] = { gold = 1 } }))
      t.proxy:heal()
      assert(ada:release())
      check_stored("107 cape", "101 sword")
    end)
  end)

  for _, fault in ipairs { "swallow_reply", "hold_request" } do
    on_one_runtime(it, "starts again if it is silent before its commit, after " .. fault, function()
      open { proxy = true }
      t.proxy:inject(fault, { commands = { "update", "bulkWrite" }, skip = 1 })
      assert(trade(buy, { timeout = 4 }))
      t.proxy:release()
      ada.doc.hunts = 1
      assert(ada:release())
      assert.same({ 1, 1, 1 }, { runs, t.proxy:faults()[fault], t:stored("ada").hunts })
      check_stored("50 cape sword", "150 ")
    end)
  end

  it("is settled by the lease's own note when no commit is answered", function()
    open { proxy = true }
    t.proxy:inject("cut_reply", { commands = COMMIT, fraction = 1 })
    assert(t.client:transact({ { t.coll, "bob" }, ada }, function(bob, copy)
      return buy(copy, bob)
    end))
    check_stored("50 cape sword", "150 ")
  end)

  describe("with once", function()
    local function pay(key, waits)
      local _, info = assert(trade(function(copy, bob)
        t:sleep(waits and 0.001 or 0)
        copy.gold, bob.gold = copy.gold - 1, bob.gold + 1
      end, { once = key }))
      return info.replayed
    end

    it("edits the table once, for repeats that come at the same time too", function()
      open()
      local calls = {}
      for i = 1, 3 do
        calls[i] = t:start(function()
          return pay("k", true)
        end)
      end
      local replays = 0
      for _, call in ipairs(calls) do
        replays = replays + (t:finish(call) and 1 or 0)
      end
      assert.same({ 2, true, 99 }, { replays, pay("k"), ada.doc.gold })
      check_stored("99 cape", "101 sword")
    end)

    it("notices a repeat that has landed while its function waited", function()
      open()
      local function hunt(copy)
        runs = runs + 1
        copy["trophy" .. runs] = true
        assert(runs > 1 or t.client:transact({ ada }, hunt, { once = "k" }))
      end
      local _, info = assert(t.client:transact({ ada }, hunt, { once = "k" }))
      assert.same({ true, true }, { info.replayed, ada.doc.trophy2, ada.doc.trophy1 })
    end)

    it("keeps the document small, and finds its keys in the archive", function()
      open { uri = { w = 1, journal = false } }
      for i = 1, 40 do
        assert.is_false(pay("k" .. i))
      end
      assert.same({ true, 60 }, { pay("k1"), ada.doc.gold })
      assert.is_true(#t:stored("ada")._occ.keys < 32)
    end)
  end)

  it("works through a client that a reloaded module has made", function()
    open()
    local reloaded = db.connect(t.uri, { host = t.host })
    assert(reloaded:transact({ ada, { reloaded:collection(t.name), "bob" } }, buy))
    ada.doc.gold = 51
    assert(ada:release())
    check_stored("51 cape sword", "150 ")
  end)

  it("takes declared types, and stays within its scope", function()
    open()
    local realm = t.client:collection(t.name, { types = { at = "date" } }):scoped("realm", 7)
    local cy = assert(realm:acquire("cy", { create = { gold = 1 } }))
    local function edit(fn)
      return t.client:transact({ cy, { realm, "guild", create = {} } }, fn)
    end
    assert(edit(function(copy)
      occ.replace(copy, { at = "2030-01-01T00:00:00Z" })
      return { occ.insert(realm, { _id = "log", at = "2030-01-01T00:00:00Z" }) }
    end))
    for _, doc in ipairs { cy.doc, t:stored("cy"), t:stored("log") } do
      assert.same({ 7, occ.date "2030-01-01T00:00:00Z" }, { doc.realm, doc.at, doc.gold })
    end
    db.fails(
      "invalid",
      edit(function(copy)
        copy.realm = 8
      end)
    )
    db.fails(
      "not_found",
      edit(function()
        return { occ.update(realm, "bob", { ["$inc"] = { gold = 1 } }) }
      end)
    )
    assert.equal(7, cy.doc.realm)
  end)

  on_one_runtime(it, "succeeds for each of 64 holders that share one guild", function()
    open()
    local calls = {}
    for id = 1, 64 do
      calls[id] = t:start(function()
        local lease = assert(t.coll:acquire(id, { create = { gold = 1 } }))
        return t.client:transact({ lease, { t.coll, "bob" } }, function(member, guild)
          member.gold, guild.gold = member.gold - 1, guild.gold + 1
        end)
      end)
    end
    for _, call in ipairs(calls) do
      assert(t:finish(call))
    end
    assert.same({ 164, 64 }, { t:stored("bob").gold, #t:all { gold = 0 } })
  end)
end)
