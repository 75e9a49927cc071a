-- Updates from outside reach a holder's table as if they ran after its unsaved play.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"
local support = require "spec.leases.support"

local ADD = { ["$inc"] = { gold = 5 } }

-- Player 1 is leased by t.client. `t.tool` is another process's view. Neither has merge rules.
local function open(player, options)
  options = options or {}
  local t = db.open(options)
  t.tool = t:rival(options.collection)
  player._id = 1
  assert(t.tool:insert(player))
  local watched, events = support.watched()
  return t, assert(t.coll:acquire(1, watched)), events
end

local function size(t)
  return #occ.encode(t:stored(1))
end

describe("an update of a leased document", function()
  it("counts beside play on the same path", function()
    local t, lease, events = open(
      { bag = { [1001] = 2 } },
      { collection = { int_keys = { "bag" } } }
    )
    local bag = lease.doc.bag
    bag[1001], bag[7] = 3, 1
    assert(t.tool:update(1, { ["$inc"] = { ["bag.1001"] = 1, ["bag.7"] = 1 } }))
    assert(lease:save())
    assert.same({ [1001] = 4, [7] = 2 }, bag)
    assert.same(bag, t.tool:get(1).bag)
    assert.same({ "changed bag.1001 bag.7" }, events)
  end)

  for name, rule in pairs { ["no rule"] = false, ['"sum"'] = "sum" } do
    it("resets unsaved play, with " .. name, function()
      local merge = rule and { hunts = rule } or nil
      local t, lease, events = open({ hunts = 0 }, { collection = { merge = merge } })
      lease.doc.hunts = 100
      assert.equal(1, t.tool:update_many(occ.ALL, { ["$set"] = { hunts = 0 } }))
      assert(lease:release())
      assert.equal(0, t:stored(1).hunts)
      assert.same({ "changed hunts", "released" }, events)
    end)
  end

  it("takes loot that was never stored", function()
    local t, lease = open { items = { "cap" }, mail = occ.array() }
    table.insert(lease.doc.items, "sword")
    lease.doc.mail = { { id = 7, text = "Hi" }, { id = 8 } }
    assert(t.tool:update_first(occ.ALL, { ["$pull"] = { items = "sword", mail = { id = 7 } } }))
    assert(lease:save())
    assert.same({ { "cap" }, { { id = 8 } } }, { t:stored(1).items, t:stored(1).mail })
  end)

  it("applies once, however often the holder reads it", function()
    local t, lease = open { gold = 100 }
    for _ = 1, 2 do
      lease.doc.gold = lease.doc.gold - 30
      assert(t.tool:update(1, ADD))
      assert(t.coll:refresh(lease.doc))
      assert(t.coll:refresh(lease.doc))
    end
    assert.same({ 50, 110 }, { lease.doc.gold, t:stored(1).gold })
    assert.equal(50, assert(lease:save()).gold)
  end)

  it("leaves a path to a rule other than sum and items", function()
    local merge = { ["stats.best"] = "max", name = "mine", rank = "strict" }
    local t, lease = open(
      { stats = { best = 5, runs = 1 }, name = "a" },
      { collection = { merge = merge } }
    )
    lease.doc.stats.best, lease.doc.stats.runs, lease.doc.name = 9, 2, "b"
    assert(t.tool:update(1, { ["$set"] = { stats = { best = 7, runs = 0 }, name = "c" } }))
    assert(lease:save())
    assert.same({ { best = 9, runs = 0 }, "b" }, { lease.doc.stats, lease.doc.name })
    assert(t.tool:update(1, { ["$set"] = { rank = 1 } }))
    assert.same({ "rank" }, db.fails("conflict", lease:save()).paths)
    assert(lease:release({ otherwise = "theirs" }))
  end)

  it("reaches a map that is stored as an array by the stored positions", function()
    local t, lease = open({ slots = { 10, 20 } }, { collection = {} })
    assert(lease:release())
    lease = assert(t.client:collection(t.name, { int_keys = { "slots" } }):acquire(1))
    lease.doc.slots[5] = 50
    assert(t.tool:update(1, { ["$inc"] = { ["slots.0"] = 1 } }))
    assert.same({ 11, 20, [5] = 50 }, assert(lease:save()).slots)
  end)

  for _, type in ipairs { "timestamp", "date", "uuid" } do
    it("works with a version of the type " .. type, function()
      local t, lease = open({ gold = 100 }, { collection = { version = { type = type } } })
      lease.doc.gold = 0
      assert(t.tool:update(1, ADD))
      assert(t.tool:update(occ.where("gold", 105), { ["$push"] = { mail = "a" } }))
      assert(t.tool:update_first(occ.ALL, ADD, { sort = { _id = 1 } }))
      assert.equal(1, t.tool:update_many(occ.ALL, ADD))
      assert(lease:release())
      assert.same({ 15, { "a" } }, { t:stored(1).gold, t:stored(1).mail })
    end)
  end

  it("goes to the first match of a sort, leased or not", function()
    local t, lease = open { gold = 100, rank = 2 }
    assert(t.tool:insert_many { { _id = 2, gold = 0, rank = 3 }, { _id = 3, gold = 0, rank = 1 } })
    lease.doc.gold = 0
    local above = { rank = { ["$gt"] = 1 } }
    assert.equal(1, assert(t.tool:update_first(above, ADD, { sort = { rank = 1 } }))._id)
    assert.equal(3, assert(t.tool:update_first(occ.ALL, ADD, { sort = { rank = 1 } }))._id)
    assert.equal(5, assert(lease:save()).gold)
  end)

  it("can be a further write of a transaction", function()
    local t, lease = open { gold = 100 }
    assert(t.tool:insert { _id = 2, gold = 5 })
    lease.doc.gold = 70
    assert(t.other_client:transact({ { t.tool, 2 } }, function(buyer)
      buyer.gold = 0
      return { occ.update(t.tool, 1, ADD), occ.update(t.tool, 1, { ["$mul"] = { gold = 2 } }) }
    end))
    assert.equal(150, assert(lease:save()).gold)
  end)

  it("is not repeated under a once key, before or after the holder's save", function()
    local t, lease = open { gold = 100 }
    lease.doc.gold = 0
    for _, replayed in ipairs { false, true, true } do
      assert.equal(replayed, select(2, t.tool:update(1, ADD, { once = "order" })).replayed)
      assert.is_true(select(2, t.tool:update(1, ADD, { once = "order" })).replayed)
      assert.equal(5, assert(lease:save()).gold)
    end
  end)

  it("is not applied again by the holder that follows a dead one", function()
    local t = open { gold = 100 }
    assert(t.tool:update(1, ADD))
    t.rivals = t.tool
    local thief = support.steal(t)
    thief.doc.gold = thief.doc.gold - 1
    assert(t.coll:update(1, ADD))
    assert.equal(109, assert(thief:save()).gold)
  end)

  it("is sent as before to a holder of release 0.2.0, which takes no log", function()
    local t = db.open()
    local note = { id = "9f2c41d07be3a655", write = 1, holder = "old.1", name = "old" }
    t:put { _id = 1, gold = 100, version = 1, _occ = { lease = note } }
    assert(t.coll:update(1, ADD))
    assert.equal(1, t.coll:update_many(occ.ALL, ADD))
    assert.same({ _id = 1, gold = 110, version = 3, _occ = { lease = note } }, t:stored(1))
  end)

  it("is merged by the rules if its entry cannot be read", function()
    local t, lease = open({ gold = 100 }, { collection = { merge = { gold = "sum" } } })
    lease.doc.gold = 0
    local entries = { ["$set"] = { gold = 105, version = 9 } }
    for _, name in ipairs { "x", ("0"):rep(17), ("0"):rep(16) .. "0a00000003610000ff00" } do
      entries["$set"]["_occ.lease.log." .. name] = true
    end
    for i, bytes in ipairs { "", "\5\0\0\0", "\9\0\0\0\3a\0\0\0" } do
      entries["$set"]["_occ.lease.log.b" .. i] = occ.binary(bytes)
    end
    t:update(1, entries)
    assert.equal(5, assert(lease:save()).gold)
  end)
end)

describe("an update that does not fit the table", function()
  it("takes false, null, an empty table and a removed parent for no value", function()
    local t, lease = open { pet = { level = 3 }, quest = { step = 1 }, gold = 9 }
    lease.doc.pet, lease.doc.quest, lease.doc.gold, lease.doc.mail = false, nil, occ.null, {}
    local numbers = { ["pet.level"] = 1, ["quest.step"] = 1, gold = 5 }
    assert(t.tool:update(1, { ["$inc"] = numbers, ["$push"] = { mail = "gift" } }))
    local doc = assert(lease:save())
    assert.same(
      { { level = 1 }, { step = 1 }, 5, { "gift" } },
      { doc.pet, doc.quest, doc.gold, doc.mail }
    )
  end)

  it("is a conflict that names the path, and both values are kept until it is put right", function()
    local t, lease = open { gold = 100 }
    lease.doc.gold = "plenty"
    assert(t.tool:update(1, ADD))
    assert.same({ "gold" }, db.fails("conflict", lease:save()).paths)
    assert.same({ "plenty", 105 }, { lease.doc.gold, t:stored(1).gold })
    lease.doc.gold = 1
    assert.equal(6, assert(lease:save()).gold)
  end)

  it("is refused, and reaches nobody, if it fits only the table", function()
    local t, lease = open { gold = "none" }
    lease.doc.gold = 1
    db.fails("server", t.tool:update(1, ADD))
    assert.equal(1, assert(lease:save()).gold)
  end)
end)

describe("another program's $inc, which leaves the version alone", function()
  it("is merged by a lease's save, and never overwritten", function()
    local t, lease = open({ gold = 100, xp = 0 }, { collection = { merge = { gold = "sum" } } })
    lease.doc.gold = 70
    t:update(1, ADD)
    assert.equal(75, assert(lease:save()).gold)
    t:update(1, ADD)
    assert(t.tool:update(1, ADD))
    lease.doc.gold = lease.doc.gold - 30
    assert(lease:release())
    assert.equal(55, t:stored(1).gold)
  end)
end)

describe("a lease's log", function()
  local LARGE = { ["$inc"] = { gold = 1 }, ["$set"] = { text = ("x"):rep(2000) } }

  -- Returns how many updates that took.
  local function fill(t)
    local count = 0
    while t:stored(1)._occ.lease.logged < 65536 do
      count = count + 1
      assert(t.tool:update(1, LARGE))
    end
    return count
  end

  it("is cleared by a save that has no play to store", function()
    local t, lease = open { gold = 100 }
    local before = size(t)
    assert(t.tool:update(1, ADD))
    assert.is_true(size(t) > before)
    assert(lease:save())
    assert.equal(before, size(t))
    local version = t:stored(1).version
    assert(lease:save())
    assert.equal(version, t:stored(1).version)
  end)

  it("makes updates wait while it is full", function()
    local t, lease = open { gold = 0 }
    local count = fill(t)
    db.fails("leased", t.tool:update(1, ADD, { once = "order", timeout = 1 }))
    db.fails("leased", t.tool:update_many(occ.ALL, ADD, { timeout = 1 }))
    assert.is_true(size(t) < 80 * 1024)
    assert.equal(count, assert(lease:save()).gold)
    assert.equal(count + 5, assert(t.tool:update(1, ADD)).gold)
  end)

  it("ends the lease of a dead holder when it is full", function()
    local t, lease = open { gold = 0 }
    local dead = { q = { _id = t:stored(1)._occ.lease.holder }, limit = 1 }
    t:command("delete", "occ_leases", "deletes", { dead })
    local count = fill(t)
    assert(t.tool:update(1, ADD))
    assert.is_nil(t.tool:holder(t.tool:get(1)))
    assert.is_true(size(t) < 4096)
    lease.doc.gold = -1
    db.fails("lease_lost", lease:save())
    assert.equal(count + 5, t:stored(1).gold)
  end)

  it("takes an update of several mebibytes, in an entry of the update's own size", function()
    local t, lease = open { gold = 0 }
    local text = ("x"):rep(3 * 1024 * 1024)
    lease.doc.text = "unsaved"
    assert(t.tool:update(1, { ["$set"] = { text = text } }))
    assert.is_true(size(t) < 2 * #text + 1024)
    assert.is_true(assert(lease:save()).text == text)
  end)

  it("is too small for an update past 4 MiB, which is leased", function()
    local t, lease = open { gold = 0 }
    local update = { ["$set"] = { text = ("x"):rep(4 * 1024 * 1024) } }
    assert.matches("4 MiB", db.fails("leased", t.tool:update(1, update)).message)
    db.fails("leased", t.tool:update_many(occ.ALL, update))
    assert(lease:release())
    assert(t.tool:update(1, update))
  end)

  it("takes all the updates of a transaction, though the first fills it", function()
    local t, lease = open { gold = 100 }
    local letter = { ["$set"] = { text = ("x"):rep(70000) } }
    lease.doc.gold = 70
    assert(t.other_client:transact({ { t.tool, 2, create = {} } }, function()
      return { occ.update(t.tool, 1, letter), occ.update(t.tool, 1, ADD) }
    end, { attempts = 3 }))
    assert.equal(75, assert(lease:save()).gold)
  end)

  it("stays bounded under any number of updates between two saves, and no play is saved", function()
    local t, lease = open { gold = 0 }
    lease.doc.gold = 1000
    for _ = 1, 40 do
      assert(t.coll:update(1, LARGE))
      assert.is_true(size(t) < 80 * 1024)
    end
    assert.equal(40, t:stored(1).gold)
    assert.equal(1040, assert(lease:save()).gold)
  end)
end)

describe("an update of a document with no lease", function()
  it("is one command, and adds no hidden field", function()
    local t = db.open { proxy = true }
    t:put { _id = 1, gold = 0, version = 1 }
    assert(t.coll:get(1))
    t.proxy:take_commands()
    assert(t.coll:update(1, ADD))
    assert(t.coll:update_first(occ.ALL, ADD, { sort = { gold = 1 } }))
    assert.same({ "findAndModify", "findAndModify" }, t.proxy:take_names())
    assert.equal(1, t.coll:update_many(occ.ALL, ADD))
    assert.same({ "find", "update" }, t.proxy:take_names())
    assert.same({ _id = 1, gold = 15, version = 4 }, t:stored(1))
  end)
end)

describe("a lost reply beside a lease", function()
  for name, server in pairs {
    ["replica set"] = "shared_replica_set",
    standalone = "shared_standalone",
  } do
    it("lets no update count twice on a " .. name, function()
      local options = { proxy = true, server = servers[server](), collection = { receipts = 8 } }
      local t, lease = open({ gold = 100 }, options)
      lease.doc.gold = 70
      -- The first command of an update misses, and the second lands.
      t.proxy:inject("cut_reply", { commands = { "findAndModify" }, skip = 1, copies = false })
      local done, _, failure = t.coll:update(1, ADD)
      assert.is_true(done ~= nil or failure.kind == "unknown")
      assert.equal(105, t:stored(1).gold)

      t.proxy:inject("cut_reply", { commands = { "update" }, times = 2 })
      assert.equal(75, assert(lease:save()).gold)
      assert(t.tool:update(1, ADD))
      lease.doc.gold = lease.doc.gold - 30
      t.proxy:inject("cut_reply", { commands = { "update" }, skip = 1 })
      assert(lease:release())
      assert.equal(50, t:stored(1).gold)
    end)

    it("does not jam a save that another program's $inc made miss, on a " .. name, function()
      local collection = { merge = { gold = "sum" } }
      local t, lease = open(
        { gold = 100 },
        { proxy = true, server = servers[server](), collection = collection }
      )
      for round, fault in ipairs { "cut_reply", "cut_request", "late_request" } do
        lease.doc.gold = lease.doc.gold - 30
        t:update(1, ADD)
        t.proxy:inject(fault, { commands = { "update" } })
        local doc, _, failure = lease:save()
        assert.is_true(doc ~= nil or failure.kind == "unknown")
        assert.equal(100 - 25 * round, assert(lease:save()).gold)
      end
      t.proxy:release()
      assert.equal(25, t:stored(1).gold)
    end)
  end
end)
