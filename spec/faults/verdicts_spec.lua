-- What a call says of its write is what happened to it.
local db = require "spec.support.db"
local doubt = require "spec.faults.support.doubt"
local loop = require "spec.faults.support.loop"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local column, increment, seed = support.column, support.increment, support.seed

describe("a batch whose reply would pass 16 MiB", function()
  it("reports no written item as not written", function()
    local t, long, docs = db.open { client = { timeout = 60 } }, ("x"):rep(40000), {}
    for i = 1, 500 do
      docs[#docs + 1] = { _id = i, n = 0, version = 1, text = i % 10 == 0 and "" or long }
      if #docs == 250 then
        t:put((table.unpack or unpack)(docs))
        docs = {}
      end
    end
    -- Each refusal quotes the string.
    local schema = { properties = { text = { maxLength = 10 } } }
    t:command("collMod", t.name, "validator", { ["$jsonSchema"] = schema })

    local _, message, failure = t.coll:modify_many(support.range(500), increment)
    local written = t:all { n = { ["$ne"] = 0 } }
    assert.equal(50, #written)
    assert.equal("partial", failure.kind, message)
    for _, doc in ipairs(written) do
      local problem = failure.items[doc._id]
      assert.equal(1, doc.n)
      assert(not problem or problem.kind == "unknown", problem and problem.message)
    end
    for i = 1, 500 do
      assert(i % 10 == 0 or failure.items[i], "a refused item was reported as written")
    end
  end)
end)

describe("a table whose unknown save landed late, before another writer's,", function()
  local SAVES = {
    save = function(t, doc, opts)
      return t.coll:save(doc, opts)
    end,
    save_many = function(t, doc, opts)
      local ok, _, failure = t.coll:save_many({ doc }, opts)
      local item = failure and failure.items[1]
      return ok, item and item.message, item
    end,
    save_atomically = function(t, doc, opts)
      return t.client:save_atomically({ doc }, opts)
    end,
  }

  local function overtaken(name, receipts)
    local t = db.open { proxy = true, collection = { receipts = receipts } }
    seed(t, 1)
    local doc, stale = support.edited(t.coll, { 1 })[1], support.edited(t.coll, { 1 })[1]
    local command = name == "save_atomically" and "commitTransaction" or "update"
    db.fails(
      "unknown",
      doubt.cut_off(t, "late_request", command, function(opts)
        return SAVES[name](t, doc, opts)
      end)
    )
    assert.equal(1, t:stored(1).n)
    assert(t:rival({ receipts = receipts }):update_if(1, 2, { ["$inc"] = { n = 10 } }))
    return t, doc, stale
  end

  for _, case in ipairs {
    { "save", 4 },
    { "save_many", 4 },
    { "save_atomically", 4 },
    { "save", 0 },
  } do
    local name, receipts = case[1], case[2]
    local title = ("%s, %d receipts"):format(name, receipts)

    it("succeeds if it has no newer edits: " .. title, function()
      local t, doc = overtaken(name, receipts)
      assert(SAVES[name](t, doc))
      assert.same({ 11, 3 }, { t:stored(1).n, t:stored(1).version })
    end)

    it("conflicts over its newer edits alone: " .. title, function()
      local t, doc, stale = overtaken(name, receipts)
      doc.newer = true
      local failure = db.fails("conflict", SAVES[name](t, doc))
      local ordinary = db.fails("conflict", SAVES[name](t, stale))
      assert.is_true(failure.settled)
      assert.falsy(ordinary.settled)
      assert.not_equal(ordinary.message, failure.message)
      assert.same({ _id = 1, n = 11, version = 3 }, failure.current)
    end)
  end
end)

describe("a save that an index refuses", function()
  for _, case in ipairs {
    { index = { title = "text" }, field = "language", bad = "zh", good = "en", code = 17262 },
    { index = { tag = "hashed" }, field = "tag", bad = { 1, 2 }, good = 1, code = 16766 },
  } do
    it(("with code %d is a refusal, and the corrected table saves"):format(case.code), function()
      for _, server in ipairs { servers.shared_standalone(), servers.shared_replica_set() } do
        local t = db.open { server = server }
        assert(t.coll:create_index(case.index))
        local doc = assert(t.coll:insert { _id = 1, title = "a title" })
        doc[case.field] = case.bad
        assert.equal(case.code, db.fails("server", t.coll:save(doc)).code)
        doc[case.field] = case.good
        assert(t.coll:save(doc))
        assert.same({ case.good, 2 }, { t:stored(1)[case.field], t:stored(1).version })
      end
    end)
  end
end)

describe("an overloaded server", function()
  local function overloaded(command)
    local t = db.open()
    seed(t, 1)
    t:fail_command {
      failCommands = { command },
      errorCode = 462,
      errorLabels = { "SystemOverloadedError", "RetryableError", "NoWritesPerformed" },
    }
    return t
  end

  it("is asked for a read again", function()
    assert.equal(0, assert(overloaded("find").coll:get(1)).n)
  end)

  it("is sent an insert again", function()
    local t = overloaded("insert")
    assert(t.coll:insert { _id = 2 })
    assert.same({ 1, 2 }, column(t:all(), "_id"))
  end)
end)

describe("a server that is shutting down as the client signs in", function()
  it("is tried again", function()
    local t = db.open { server = servers.secured() }
    seed(t, 1)
    -- Twice, because the driver itself starts over when its first, abridged attempt fails.
    t:fail_command({ failCommands = { "saslContinue" }, errorCode = 91 }, { times = 2 })
    assert.equal(0, assert(t.coll:get(1)).n)
  end)
end)

describe("racing creators of a where key", function()
  local function race(t, key)
    local function create()
      local opts = { create = { _id = occ.object_id(), n = 0 } }
      -- A client each, as two processes would have.
      local coll = db.connect(t.uri, { host = loop.host }):collection(t.name)
      local _, _, failure = coll:modify(key, function(doc)
        increment(doc)
        loop.sleep(0.1)
      end, opts)
      return failure and failure.kind or "ok"
    end
    return { kinds = column(loop.run { create, create }, 1), stored = column(t:all(), "n") }
  end

  local REFUSED = { kinds = { "invalid", "invalid" }, stored = {} }

  it("are invalid without an index, though they bring an _id", function()
    assert.same(REFUSED, race(db.open(), occ.where("name", "x")))
  end)

  it("are invalid where a partial index leaves their key out", function()
    local t = db.open()
    local opts = { unique = true, partialFilterExpression = { open = true } }
    assert(t.coll:create_index({ name = 1 }, opts))
    assert.same(REFUSED, race(t, occ.where("name", "x", "open", false)))
    assert.same(
      { kinds = { "ok", "ok" }, stored = { 2 } },
      race(t, occ.where("name", "x", "open", true))
    )
  end)

  it("are invalid there also after a key that the index holds", function()
    local t = db.open()
    local opts = { unique = true, partialFilterExpression = { open = true } }
    assert(t.coll:create_index({ name = 1 }, opts))
    local function create(open)
      return t.coll:modify(occ.where("name", "x", "open", open), increment, { create = { n = 0 } })
    end
    assert(create(true))
    db.fails("invalid", create(false))
  end)
end)

describe("a table saved through another client", function()
  it("is invalid if that client is of another cluster", function()
    local t = db.open()
    seed(t, 1)
    local foreign = db.connect(servers.shared_standalone():uri(t.database))
      :collection(t.name, db.from_one())
    assert(foreign:insert { _id = 1, n = 50 })
    local doc = support.edited(t.coll, { 1 })[1]
    db.fails("invalid", foreign:save(doc))
    assert.is_nil((foreign:save_many { doc }))
    assert.same({ _id = 1, n = 50, version = 1 }, foreign:get(1))
    assert(t:rival():save(doc))
    assert.equal(1, t:stored(1).n)
  end)

  for _, case in ipairs {
    { "a receipt", servers.shared_standalone, "cut_reply", receipts = 4 },
    { "sending it again", servers.shared_standalone, "cut_request", receipts = 0 },
    { "a replica set's memory", servers.shared_replica_set, "cut_reply", receipts = 0 },
  } do
    it("has the doubt of a closed client settled, by " .. case[1], function()
      local options = { receipts = case.receipts }
      local t = db.open { server = case[2](), proxy = true, collection = options }
      seed(t, 1)
      local doc = support.edited(t.coll, { 1 })[1]
      db.fails(
        "unknown",
        doubt.cut_off(t, case[3], "update", function(opts)
          local _, message, failure = t.coll:save(doc, opts)
          t.client:close()
          return nil, message, failure
        end)
      )
      increment(doc)
      assert(db.connect(t.uri):collection(t.name, options):save(doc))
      assert.same({ 2, 3, 3 }, { t:stored(1).n, t:stored(1).version, doc.version })
    end)
  end
end)

describe("a transaction with receipts", function()
  it("commits though it takes more than half of its time", function()
    local t = db.open { proxy = true, collection = { receipts = 4 } }
    local docs = support.edited(t.coll, seed(t, 3))
    t.proxy:inject("hold_request", { commands = { "update" }, fraction = 1, delay = 0.75 })
    assert(t.client:save_atomically(docs, { timeout = 4 }))
    assert.same({ 1, 1, 1 }, column(t:all(), "n"))
  end)
end)

describe("an unedited save that guards the document", function()
  it("conflicts when another program has made a map of an empty list", function()
    local t = db.open { collection = { guard = "document" } }
    t:put(assert(occ.from_json '{ "_id": 1, "bag": [], "version": 1 }'))
    local doc = assert(t.coll:get(1))
    t:update(1, assert(occ.from_json '{ "$set": { "bag": {} } }'))
    assert.equal(0, #t:all { bag = { ["$type"] = "array" } })
    db.fails("conflict", t.coll:save(doc))
  end)
end)
