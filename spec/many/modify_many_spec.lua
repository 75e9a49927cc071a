local db = require "spec.support.db"
local occ = require "mongo_occ"
local support = require "spec.many.support"

local column, kinds, seed = support.column, support.kinds, support.seed
local increment = support.increment

local BUMP = { ["$inc"] = { n = 100, version = 1 } }

-- Increments, while a rival changes document `id` under each of its first `times` attempts.
local function raced(t, id, times, runs)
  return function(doc, attempt)
    if runs then
      runs[doc._id] = attempt
    end
    if doc._id == id and attempt <= times then
      t:update(id, BUMP)
    end
    increment(doc)
  end
end

describe("modify_many", function()
  it("takes one read and one write, and returns held documents in order", function()
    local t = db.open { proxy = true }
    seed(t, 3)
    local docs = assert(t.coll:modify_many({ 3, 1, 2 }, increment))
    assert.same({}, t.coll:modify_many({}, error))
    assert.same({ "find", "update" }, t.proxy:take_names())
    assert.same({ _id = 3, n = 1, version = 2 }, docs[1])
    increment(docs[1])
    assert(t.coll:save_many(docs))
    assert.same({ 1, 1, 2 }, column(t:all(), "n"))
  end)

  it("runs again only for the documents that conflicted", function()
    local t = db.open()
    local runs, told = {}, {}
    local docs = assert(t.coll:modify_many(seed(t, 3), raced(t, 2, 2, runs), {
      on_retry = function(attempt, failure)
        told[attempt] = { failure.kind, failure.key, failure.current.n }
      end,
    }))
    assert.same({ 1, 3, 1 }, runs)
    assert.same({ { "conflict", 2, 100 }, { "conflict", 2, 200 } }, told)
    assert.same({ 1, 201, 1 }, column(docs, "n"))
    assert.same(t:all(), docs)
  end)

  it("gives each document its own outcome", function()
    local t = db.open()
    t:command("create", t.name, "validator", { n = { ["$gte"] = 0 } })
    seed(t, 9)
    -- stylua: ignore
    local actions = {
      increment,
      function() return nil, "not this one" end,
      function() return occ.DELETE end,
      function() return occ.replace { n = 7 } end,
      function(doc) doc.n = -1 end,
      function(doc) doc.version = 9 end,
      function(doc) doc.n = 1 t:remove(7) end,
      raced(t, 8, 9),
      function() end,
    }
    local keys = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, "\255" }
    local outcomes, failure = kinds(t.coll:modify_many(keys, function(doc, attempt)
      return (actions[doc._id])(doc, attempt)
    end, { attempts = 2 }))
    -- stylua: ignore
    assert.same({
      false, "aborted", false, false, "server", "invalid",
      "not_found", "exhausted", false, "not_found", "invalid",
    }, outcomes)
    assert.equal("not this one", failure.items[2].reason)
    assert.equal(200, failure.items[8].current.n)
    assert.same({ _id = 4, n = 7, version = 2 }, failure.docs[4])
    assert.same({ 1, 2, 4, 5, 6, 8, 9 }, column(t:all(), "_id"))
    assert.same({ 2, 1, 2, 1, 1, 3, 1 }, column(t:all(), "version"))
  end)

  it("raises for a key given twice, in any number type, before it reads", function()
    local t = db.open()
    seed(t, 2)
    assert.error_matches(function()
      t.coll:modify_many({ 1, 2, occ.double(1) }, increment)
    end, "keys 1 and 3 are the same document")
    assert.same({ 0, 0 }, column(t:all(), "n"))
  end)

  it("loses neither change when two different keys find one document", function()
    local t = db.open()
    t:put { _id = 1, name = "ada", n = 0 }
    assert(t.coll:modify_many({ 1, occ.where("name", "ada") }, increment))
    assert.equal(2, t:stored(1).n)
  end)

  it("creates what is missing, and joins a rival creator", function()
    local t = db.open()
    seed(t, 1)
    local docs = assert(t.coll:modify_many({ 1, 2, 3 }, function(doc, attempt)
      if doc._id == 3 and attempt == 1 then
        assert(t:rival():insert { _id = 3, n = 100 })
      end
      increment(doc)
    end, { create = { n = 10 } }))
    assert.same({ 1, 11, 101 }, column(docs, "n"))
    assert.same(t:all(), docs)
  end)

  it("joins a rival creator of a where key", function()
    local t = db.open()
    assert(t.coll:create_index({ name = 1 }, { unique = true }))
    local keys = { occ.where("name", "ada"), occ.where("name", "bob") }
    local docs = assert(t.coll:modify_many(keys, function(doc, attempt)
      if doc.name == "bob" and attempt == 1 then
        assert(t:rival():insert { name = "bob", n = 100 })
      end
      increment(doc)
    end, { create = { n = 0 } }))
    assert.same({ 1, 101 }, column(docs, "n"))
    assert.equal(2, #t:all())
  end)

  it("skips the documents that remember its once key", function()
    local t = db.open { collection = { receipts = 4 } }
    seed(t, 3)
    assert(t.coll:modify_many({ 1, 2 }, increment, { once = "gift" }))
    assert(t.coll:modify_many({ 1, 2, 3 }, increment, { once = "gift" }))
    assert.same({ 1, 1, 1 }, column(t:all(), "n"))
  end)

  describe("with a function that raises", function()
    local ERROR = { "mine" }

    it("raises the same value while nothing is sent, and writes nothing", function()
      local t = db.open()
      local _, raised = pcall(t.coll.modify_many, t.coll, seed(t, 3), function(doc)
        increment(doc)
        assert(doc._id < 3 or error(ERROR))
      end)
      assert.equal(ERROR, raised)
      assert.same({ 0, 0, 0 }, column(t:all(), "n"))
    end)

    it("reports it by item afterwards", function()
      local t = db.open()
      local race = raced(t, 2, 1)
      local outcomes, failure = kinds(t.coll:modify_many(seed(t, 3), function(doc, attempt)
        race(doc, attempt == 1 and 1 or error(ERROR))
      end))
      assert.same({ false, "aborted", false }, outcomes)
      assert.equal(ERROR, failure.items[2].reason)
      assert.same({ 1, 100, 1 }, column(t:all(), "n"))
    end)

    it("does the same for on_retry", function()
      local t = db.open()
      local outcomes, failure = kinds(t.coll:modify_many(seed(t, 2), raced(t, 2, 1), {
        on_retry = function()
          error(ERROR)
        end,
      }))
      assert.same({ false, "aborted" }, outcomes)
      assert.equal(ERROR, failure.items[2].reason)
    end)
  end)

  describe("after a fault", function()
    for receipts, outcome in pairs { [0] = "unknown", [4] = false } do
      it(("runs nothing twice on a lost reply, with %d receipts"):format(receipts), function()
        local collection = { receipts = receipts }
        local t = db.open { proxy = true, uri = { retryWrites = false }, collection = collection }
        local runs = {}
        seed(t, 2)
        t.proxy:inject("cut_reply", { commands = { "update" } })
        local outcomes = kinds(t.coll:modify_many({ 1, 2, 3 }, raced(t, 0, 0, runs)))
        assert.same({ outcome, outcome, "not_found" }, outcomes)
        assert.same({ 1, 1 }, runs)
        assert.same({ 1, 1 }, column(t:all(), "n"))
      end)
    end

    it("fails whole if the first read does, and by item if a later one does", function()
      local t = db.open { uri = { retryWrites = false } } -- Retryable writes run a find too.
      local refusal, ids = { failCommands = { "find" }, errorCode = 13 }, seed(t, 2)
      t:fail_command(refusal)
      db.fails("server", t.coll:modify_many(ids, increment))
      local race = raced(t, 2, 1)
      local outcomes = kinds(t.coll:modify_many(ids, function(doc, attempt)
        race(doc, attempt)
        t:fail_command(refusal)
      end))
      assert.same({ false, "server" }, outcomes)
    end)
  end)
end)
