local db = require "spec.support.db"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local column, edited, kinds, seed = support.column, support.edited, support.kinds, support.seed

local BUMP = { ["$inc"] = { n = 100, version = 1 } }

describe("the server", function()
  it("reports each miss of an upsert that sets _id to an array, and inserts nothing", function()
    local t = db.open()
    local statements = {}
    seed(t, 3)
    for i, filter in ipairs { { 1, 1 }, { 2, 7 }, { 9, 1 }, { 3, 1 } } do
      local update = { ["$set"] = { n = 1 }, ["$setOnInsert"] = { _id = occ.array() } }
      statements[i] = { q = { _id = filter[1], version = filter[2] }, u = update, upsert = true }
    end
    local reply = assert(
      t.client:command(occ.ordered("update", t.name, "updates", statements, "ordered", false))
    )
    assert.equal(2, reply.n)
    assert.same({ 1, 2 }, column(reply.writeErrors, "index"))
    assert.same({ 66, 66 }, column(reply.writeErrors, "code"))
    assert.same({ 1, 0, 1 }, column(t:all(), "n"))
  end)
end)

describe("save_many", function()
  it("saves in one round trip, and moves each version", function()
    local t = db.open { proxy = true }
    local docs = edited(t.coll, seed(t, 300))
    t.proxy:take_names()
    assert.is_true(t.coll:save_many(docs))
    assert.is_true(t.coll:save_many {})
    assert.same({ "update" }, t.proxy:take_names())
    assert.same(t:all { n = 1, version = 2 }, docs)
  end)

  for _, server in ipairs { "shared_standalone", "shared_replica_set" } do
    it("gives each document its own outcome on a " .. server:sub(8), function()
      local t = db.open { server = servers[server]() }
      t:command("create", t.name, "validator", { n = { ["$gte"] = 0 } })
      assert(t.coll:create_index({ name = 1 }, { unique = true, sparse = true }))
      local docs = edited(t.coll, seed(t, 10))
      t:update(2, BUMP)
      t:remove(3)
      docs[4].n = -1
      t:update(1, { ["$set"] = { name = "ada" } })
      docs[5].name = "ada"
      docs[6].n = print
      docs[7].n, docs[8].n, docs[9].n = 0, 0, 0
      t:update(8, BUMP)
      t:remove(9)

      local outcomes, failure = kinds(t.coll:save_many(docs))
      -- stylua: ignore
      assert.same({
        false, "conflict", "not_found", "server", "duplicate_key",
        "invalid", false, "conflict", "not_found", false,
      }, outcomes)
      assert.equal(100, failure.items[2].current.n)
      assert.equal(121, failure.items[4].code)
      assert.equal(5, failure.items[5].key)
      assert.equal(docs[10], failure.docs[10])
      assert.is_false(failure.docs[2])
      assert.matches("7 of 10 documents failed", failure.message)
      assert.same({ 2, 1, 1, 1, 1, 1, 1, 1, 1, 2 }, column(docs, "version"))
      assert.same({ 1, 2, 4, 5, 6, 7, 8, 10 }, column(t:all(), "_id"))
      assert.same({ 1, 100, 0, 0, 0, 0, 100, 1 }, column(t:all(), "n"))
    end)
  end

  it("explains any number of conflicts with one read", function()
    local t = db.open { proxy = true }
    local docs = edited(t.coll, seed(t, 200))
    t:command("update", t.name, "updates", { { q = {}, u = BUMP, multi = true } })
    t:update(1, BUMP)
    t.proxy:take_names()
    assert.equal("conflict", kinds(t.coll:save_many(docs))[200])
    assert.same({ "update", "find" }, t.proxy:take_names())
  end)

  it("does not take a rival's identical change for its own", function()
    local t = db.open()
    local docs = edited(t.coll, seed(t, 3))
    assert(t:rival():save_many(edited(t:rival(), { 1, 3 })))
    assert.same({ "conflict", false, "conflict" }, (kinds(t.coll:save_many(docs))))
  end)

  it("guards the first write of documents with no version", function()
    local t = db.open()
    t:put({ _id = 1, n = 0 }, { _id = 2, n = 0 }, { _id = 3, n = 0 })
    local docs = edited(t.coll, { 1, 2, 3 })
    assert(t:rival():modify(2, support.increment))
    t:remove(3)
    assert.same({ false, "conflict", "not_found" }, (kinds(t.coll:save_many(docs))))
    assert.same({ 1, 1 }, column(t:all(), "version"))
  end)

  it("saves a document that must be replaced whole beside the others", function()
    local t = db.open()
    local docs = edited(t.coll, seed(t, 4))
    docs[2]["a.b"], docs[3]["$x"] = 1, 2
    assert(t.coll:save_many(docs))
    assert.same(docs, t:all())
  end)

  it("sends each document on its own where the server refuses the batch", function()
    local t = db.open { proxy = true }
    local docs = edited(t.coll, seed(t, 2))
    t:remove(2)
    t:fail_command { failCommands = { "update" }, errorCode = 13 }
    t.proxy:take_names()
    assert.same({ false, "not_found" }, (kinds(t.coll:save_many(docs))))
    assert.same({ "update", "update", "update", "find" }, t.proxy:take_names())
  end)

  it("raises for a table given twice, a stranger and a list with a hole", function()
    local t = db.open()
    local docs = edited(t.coll, seed(t, 2))
    for pattern, list in pairs {
      ["same table"] = { docs[1], docs[2], docs[1] },
      ["not a document that the library returned"] = { docs[1], { _id = 2 } },
      ["no holes"] = { docs[1], nil, docs[2] },
    } do
      assert.error_matches(function()
        t.coll:save_many(list)
      end, pattern)
    end
    assert.same({ 0, 0 }, column(t:all(), "n"))
  end)

  it("splits by count, and keeps each outcome at its place", function()
    local t = db.open { proxy = true, client = { timeout = 120 } }
    local docs = edited(t.coll, seed(t, 10003))
    t:update(10002, BUMP)
    t.proxy:take_names()
    local outcomes, failure = kinds(t.coll:save_many(docs))
    assert.equal("conflict", outcomes[10002])
    assert.matches(" 1 of 10003", failure.message)
    local names = {}
    for _, command in ipairs(t.proxy:take_commands()) do
      -- A busy machine is slow enough for a command to be sent again, a read too.
      local is_repeat = command.is_copy or command.name == "find" and names[#names] == "find"
      names[#names + 1] = not is_repeat and command.name or nil
    end
    assert.same({ "update", "update", "update", "update", "find" }, names)
    assert.same({ 10002 }, column(t:all { n = { ["$ne"] = 1 } }, "_id"))
  end)

  it("splits by bytes, and refuses only the document that is too large", function()
    local t = db.open { proxy = true, server = servers.shared_standalone() }
    local docs = edited(t.coll, seed(t, 5))
    for i, doc in ipairs(docs) do
      doc.text = ("x"):rep((i == 3 and 17000 or 400) * 1000)
    end
    t.proxy:take_names()
    local outcomes = kinds(t.coll:save_many(docs, { timeout = 120 }))
    assert.same({ false, false, "invalid", false, false }, outcomes)
    assert.same({ "update", "update" }, t.proxy:take_names())
    assert.equal(4, t:command("count", t.name, "query", { version = 2 }).n)
  end)

  describe("after a fault", function()
    -- The second document is stale, and the third is gone.
    local function prepare(fault, collection, uri)
      local t = db.open { proxy = true, collection = collection, uri = uri }
      local docs = edited(t.coll, seed(t, 4))
      assert(t:rival(collection):update_if(2, 1, { ["$set"] = { n = 100 } }))
      t:remove(3)
      t.proxy:inject(fault, { commands = { "update" } })
      return t, docs
    end
    local NO_RETRY, SOON = { retryWrites = false }, { timeout = 3 }

    it("is exact where the driver's own retry is answered", function()
      local t, docs = prepare("cut_reply")
      assert.same({ false, "conflict", "not_found", false }, (kinds(t.coll:save_many(docs))))
      assert.same({ 1, 100, 1 }, column(t:all(), "n"))
    end)

    it("is unknown after a lost reply, and stays so", function()
      local t, docs = prepare("cut_reply", nil, NO_RETRY)
      -- Without bulkWrite the command ends at its first miss, so the last lands by a second send.
      local last = t:major_version() >= 8 and "unknown"
      for _ = 1, 2 do
        local outcomes = kinds(t.coll:save_many(docs, SOON))
        assert.same({ "unknown", "unknown", "unknown", last }, outcomes)
      end
      assert.same({ 1, 100, 1 }, column(t:all(), "n"))
    end)

    it("settles the documents that a second send matches", function()
      local t, docs = prepare("cut_request", nil, NO_RETRY)
      assert.same({ false, "unknown", "unknown", false }, (kinds(t.coll:save_many(docs, SOON))))
      assert.same({ 1, 100, 1 }, column(t:all(), "n"))
    end)

    it("settles a lost reply by receipts, where the document is still there", function()
      local t, docs = prepare("cut_reply", { receipts = 4 }, NO_RETRY)
      assert.same({ false, "conflict", "unknown", false }, (kinds(t.coll:save_many(docs, SOON))))
      assert.same({ 2, 1, 1, 2 }, column(docs, "version"))
      assert.same({ 1, 100, 1 }, column(t:all(), "n"))
    end)
  end)
end)
