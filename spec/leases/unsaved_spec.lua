-- A lease never plays on unsaved.
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loops = require "spec.hosts.support.loops"
local occ = require "mongo_occ"
local on_one_runtime = require("spec.many.support").on_one_runtime
local servers = require "spec.support.servers"
local support = require "spec.leases.support"

local open, watched = support.open, support.watched

local function await(t, events, count)
  support.maintain_until(t.client, "callback " .. count, function()
    return events[count]
  end)
end

-- Returns the kept table of a lease that `spoil` has made unsaveable, and what is said about it.
local function spoiled(kind, spoil, settings)
  local t, options, events = open { collection = settings }, watched { save_every = 0.01 }
  local lease = assert(t.coll:acquire(1, options))
  lease.doc.gold = 70
  spoil(lease.doc, t)
  await(t, events, 3)
  assert.same({ kind, kind, "unsaveable" }, events)
  assert.is_false(lease:is_held())
  assert.same({ 100, nil }, { t:stored(1).gold, support.holder(t) })
  lease.doc.bag = nil
  assert.matches("unsaved", db.fails("lease_lost", lease:save()).message)
  local tables, infos = assert(t.rivals:unsaved(1))
  assert.same({ 1, 70, 100 }, { #tables, tables[1].gold, infos[1].stored.gold })
  return tables[1], infos[1]
end

describe("a lease whose second background save fails too", function()
  it("is kept with cut UTF-8, a hole and an undeclared integer map, each named", function()
    local kept, info = spoiled("invalid", function(doc)
      doc.name, doc.slots, doc.bag = ("é"):sub(1, 1), { "a", nil, "c" }, { [1001] = 2 }
      doc.pets = { { name = "rex", bark = print }, { name = "tom" } }
      doc.home = { rooms = 2 }
      doc.home.owner = doc
    end)
    assert.same({ "bag", "home.owner", "name", "pets.1.bark", "slots" }, info.replaced)
    assert.equal("\195", kept.name.bytes)
    assert.same({ "a", occ.null, "c" }, kept.slots)
    assert.same({ ["1001"] = 2 }, kept.bag)
    assert.same(
      { { name = "rex", bark = "(not stored: a function)" }, { name = "tom" } },
      kept.pets
    )
    assert.same({ rooms = 2, owner = "(not stored: a cycle)" }, kept.home)
  end)

  it("keeps the integer keys that are declared", function()
    local kept, info = spoiled("invalid", function(doc)
      doc.bag, doc.quests = { 5, print }, { [7] = true }
    end, { int_keys = { "bag", "quests" } })
    assert.same({ "bag.2" }, info.replaced)
    assert.same({ { 5, "(not stored: a function)" }, { [7] = true } }, { kept.bag, kept.quests })
  end)

  it("keeps a value that cannot take its declared type", function()
    local kept, info = spoiled("invalid", function(doc)
      doc.at = "junk"
    end, { types = { at = "date" } })
    assert.same({ "junk", { "at" } }, { kept.at, info.replaced })
  end)

  it("keeps the small fields of a table that is too large", function()
    local kept, info = spoiled("invalid", function(doc)
      doc.log = ("x"):rep(17 * 1024 * 1024)
    end)
    assert.same({ { "log" }, "(not stored: too large)" }, { info.replaced, kept.log })
  end)

  it("is kept after a conflict, which names its path", function()
    local kept, info = spoiled("conflict", function(doc, t)
      doc.name = "mine"
      t:update(1, { ["$set"] = { name = "theirs" }, ["$inc"] = { version = 1 } })
    end)
    assert.same({ "mine", {} }, { kept.name, info.replaced })
    assert.matches('"name"', info.reason)
  end)

  it("is kept after validate has refused it, or a metamethod has raised", function()
    local function validate(doc)
      return doc.gold ~= 70, "unlucky"
    end
    assert.matches("unlucky", select(2, spoiled("invalid", type, { validate = validate })).reason)
    local _, info = spoiled("aborted", function(doc)
      doc.bag = setmetatable({}, { __pairs = error })
    end)
    assert.same({ "bag" }, info.replaced)
  end)

  it("ends unattended on a loop, and on_end finds the table and a free document", function()
    local loop, seen = loops.polling(), nil
    local t = open { client = { host = loop.host } }
    loop.spawn(function()
      local function on_end(_, why)
        seen = { why, #t.rivals:unsaved(1), support.holder(t) }
      end
      local options = { save_every = 0.01, on_end = on_end, on_error = type }
      assert(t.coll:acquire(1, options)).doc.bad = print
    end)
    loop.run()
    assert.same({ "unsaveable", 1 }, seen)
  end)
end)

describe("a lease goes on", function()
  it("if its table is put right after each failure", function()
    local t, failures = open(), 0
    local lease = assert(t.coll:acquire(1, {
      save_every = 0.01,
      on_error = function(failed)
        failures, failed.doc.bad = failures + 1, nil
      end,
    }))
    for gold = 1, 3 do
      lease.doc.gold, lease.doc.bad = gold, print
      support.maintain_until(t.client, "a save", function()
        return t:stored(1).gold == gold
      end)
    end
    assert.same({ 3, true }, { failures, lease:is_held() })
  end)

  it("however often the program's own save is refused", function()
    local t, options, events = open(), watched { save_every = 0.01 }
    local lease = assert(t.coll:acquire(1, options))
    lease.doc.bad = print
    db.fails("invalid", lease:save())
    db.fails("invalid", lease:save())
    await(t, events, 1)
    assert.same({ { "invalid" }, true }, { events, lease:is_held() })
  end)

  on_one_runtime(it, "while the database refuses all writes for now", function()
    local t = open { server = servers.replica_set() }
    local options, events = watched { save_every = 0.01 }
    local lease = assert(t.coll:acquire(1, options))
    lease.doc.gold = 70
    t.server:admin("setUserWriteBlockMode", 1, "global", true)
    await(t, events, 3)
    t.server:admin("setUserWriteBlockMode", 1, "global", false)
    assert.same({ "server", "server", "server" }, events)
    assert(lease:release())
    assert.equal(70, t:stored(1).gold)
  end)

  it("through an outage", function()
    local t, options, events = open(), watched { save_every = 0.01, timeout = 15 }
    local lease = assert(t.client:collection(t.name, { timeout = 0.05 }):acquire(1, options))
    lease.doc.gold = 70
    t:fail_command({ failCommands = { "update" }, errorCode = 91 }, "alwaysOn")
    await(t, events, 2)
    assert.is_true(lease:is_held())
    assert.same({}, (t.rivals:unsaved(1)))
  end)
end)

describe("a release that fails", function()
  it("ends the lease at the next background save", function()
    local t, options, events = open(), watched { save_every = 0.01 }
    local lease = assert(t.coll:acquire(1, options))
    lease.doc.bad = print
    db.fails("invalid", lease:release())
    await(t, events, 2)
    assert.same({ "invalid", "unsaveable" }, events)
  end)

  it("is followed by one such save where there are no others", function()
    local t, options, events = open(), watched { ttl = 0.3 }
    local lease = assert(t.coll:acquire(1, options))
    lease.doc.bad = print
    db.fails("invalid", lease:release())
    await(t, events, 2)
    assert.same({ "invalid", "unsaveable" }, events)
  end)
end)

describe("coll:unsaved", function()
  local function keep(t, coll, id, edit)
    local options, events = watched { save_every = 0.01 }
    local lease = assert(coll:acquire(id, options))
    lease.doc.bad = print
    edit(lease.doc)
    await(t, events, 3)
  end

  it("gives one document's tables, newest first, for 30 days", function()
    local t = open()
    for n = 1, 2 do
      keep(t, t.coll, 1, function(doc)
        doc.n = n
      end)
    end
    local tables = assert(t.coll:unsaved(occ.where("gold", 100)))
    assert.same({ 2, 1 }, { tables[1].n, tables[2].n })
    assert.same({}, (t.coll:unsaved(2)))
    assert.same({}, (t.client:collection(db.unique_name()):unsaved(1)))
    t:remove(1)
    assert.equal(2, #t.coll:unsaved(occ.double(1)))

    local records = t.other_client:collection("occ_leases")
    local record = assert(records:find({ collection = t.name }, { sort = { at = -1 } }))[1]
    assert.equal(30 * 86400, math.floor((record.expires.ms - record.at.ms) / 1000))
    local expire = { ["$set"] = { expires = occ.date_ms((os.time() - 60) * 1000) } }
    t:command("update", "occ_leases", "updates", { { q = { _id = record._id }, u = expire } })
    assert.equal(1, t.coll:unsaved(1)[1].n)
  end)

  for name, size in pairs { small = 1, large = 8 * 1024 * 1024 } do
    it(("finds a %s table only in its document's scope, whatever it says"):format(name), function()
      local t = open()
      local ours, theirs = t.coll:scoped("realm", "east"), t.coll:scoped("realm", "west")
      assert(ours:insert { _id = 2, map = ("x"):rep(size) })
      keep(t, ours, 2, function(doc)
        doc.realm = "west"
      end)
      assert(ours:delete(2))
      assert(theirs:insert { _id = 2 })
      assert.same({ 1, 0, 1 }, { #ours:unsaved(2), #theirs:unsaved(2), #t.coll:unsaved(2) })
    end)
  end

  it("has the table of a hand-over that could not be saved", function()
    local t, options, events = open(), watched()
    local lease = assert(t.coll:acquire(1, options))
    lease.doc.gold, lease.doc.bad = 1, print
    local began = clock.now()
    assert.equal(100, assert(t.coll:acquire(1)).doc.gold)
    assert.is_true(clock.now() - began < 15) -- Its ttl is 30.
    assert.same({ "handed_over", "invalid", "invalid" }, events)
    assert.equal(1, t.coll:unsaved(1)[1].gold)
  end)
end)
