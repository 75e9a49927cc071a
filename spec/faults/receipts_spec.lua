local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"

local INC = { ["$inc"] = { n = 1 } }

-- As the first release stores it. Every later one must read this.
local STORED = [[{ "_id": 1, "n": 5, "version": 7, "_occ": {
  "commits": [
    { "v": 4, "t": { "$binary": { "base64": "AAECAwQFRgeICQoLDA0ODw==", "subType": "04" } } },
    { "v": 6, "t": { "$binary": { "base64": "EBESExQVRheYGRobHB0eHw==", "subType": "04" } } } ],
  "once": [ "order-76", "order-77" ] } }]]

local function increment(doc)
  doc.n = doc.n + 1
end

local function bases(stored)
  local list = {}
  for i, entry in ipairs(stored._occ.commits) do
    list[i] = entry.v
  end
  return list
end

describe("the stored record", function()
  local t

  before_each(function()
    t = db.open { collection = { receipts = 3 } }
    t:put(assert(occ.from_json(STORED)))
  end)

  it("is read as the first release wrote it", function()
    assert.is_true(select(2, t.coll:modify(1, error, { once = "order-76" })).replayed)
    assert(t.coll:modify(1, increment, { once = "order-78" }))
    assert.same({ 4, 6, 7 }, bases(t:stored(1)))
    assert.same({ "order-76", "order-77", "order-78" }, t:stored(1)._occ.once)
  end)

  it("is written in that form", function()
    assert(t.coll:modify(2, increment, { create = { n = 0 } }))
    assert(t.coll:update_if(2, 1, INC))
    local text = occ.to_json(t:stored(2)._occ):gsub("%s", ""):gsub('"[%w+/]+=="', "TOKEN")
    local token = '"t":{"$binary":{"base64":TOKEN,"subType":"04"}}'
    assert.equal(('{"commits":[{"v":null,%s},{"v":1,%s}]}'):format(token, token), text)
  end)

  it("is hidden from every table, with receipts or without", function()
    for _, coll in ipairs { t.coll, t:rival() } do
      local version = assert(coll:get(1)).version
      local tables = {
        coll:get(1),
        coll:find({})[1],
        coll:get_many({ 1 })[1],
        coll:scan({})(),
        coll:find_and_modify_if(1, version, INC),
        db.fails("conflict", coll:update_if(1, version, INC)).current,
        coll:insert {},
        (coll:modify(1, function(doc)
          assert.is_nil(doc._occ)
        end)),
      }
      for i = 1, 8 do
        assert.is_nil(tables[i]._occ)
      end
    end
  end)

  it("cannot be written by a caller", function()
    db.fails("invalid", t.coll:update_if(1, 7, { ["$unset"] = { ["_occ.once"] = 1 } }))
    db.fails("invalid", t.coll:replace_if(1, 7, { _occ = {} }))
    db.fails("invalid", t.coll:insert { _occ = {} })
    db.fails(
      "invalid",
      t.coll:modify(1, function(doc)
        doc._occ = {}
      end)
    )
  end)

  local function replace_both_ways(coll)
    assert.equal(8, coll:replace_if(1, 7, { a = 1 }))
    assert(coll:modify(1, function()
      return occ.replace { b = 2 }
    end))
    local stored = t:stored(1)
    assert.same({ "order-76", "order-77" }, stored._occ.once)
    assert.same({ nil, nil, 2 }, { stored.n, stored.a, stored.b })
    return bases(stored)
  end

  it("keeps its last entries through replacements", function()
    assert.same({ 6, 7, 8 }, replace_both_ways(t.coll))
  end)

  it("is kept as it is by a collection without receipts", function()
    assert.same({ 4, 6 }, replace_both_ways(t:rival()))
  end)
end)

describe("a write in doubt", function()
  local function open(options)
    local t = db.open {
      server = servers.shared_standalone(),
      proxy = true,
      client = { host = loop.host },
      collection = options,
    }
    assert(t:rival(options):insert { _id = 1, n = 0 })
    return t
  end

  -- Runs `meanwhile` after the fault has struck `call`, and before the library can look.
  local function interrupt(t, fault, call, meanwhile)
    t.proxy:inject(fault, { commands = { "update", "insert", "findAndModify" }, refuse = 60 })
    local results = loop.run {
      call,
      function()
        while t.proxy:faults().total == 0 or t.client:stats().in_flight == 0 do
          loop.sleep(0.01)
        end
        clock.wait_until("the write", function()
          return fault ~= "cut_reply" or t:all({ n = 1 })[1]
        end)
        meanwhile()
        t.proxy:heal()
      end,
    }
    t.proxy:release()
    return results[1][1], results[1][2], results[1][3]
  end

  local function modify_among_rivals(fault, rival_receipts, rivals, version)
    local t = open { receipts = 3, version = version }
    local rival = t:rival { receipts = rival_receipts, version = version }
    return t,
      interrupt(t, fault, function()
        return t.coll:modify(1, increment)
      end, function()
        for _ = 1, rivals do
          assert(rival:modify(1, function(doc)
            doc.n = doc.n + 10
          end))
        end
      end)
  end

  it("is proved by its token behind later commits, and returns its own state", function()
    local t, doc, info = modify_among_rivals("cut_reply", 3, 2)
    assert.same({ 1, 2, 1, 21 }, { doc.n, doc.version, info.attempts, t:stored(1).n })
  end)

  it("stays unknown once the record has rolled over", function()
    local t, result, message, failure = modify_among_rivals("cut_reply", 3, 3)
    db.fails("unknown", result, message, failure)
    assert.equal(31, t:stored(1).n)
  end)

  it("is run again when another token holds its version, and cannot land late", function()
    local t, doc, info = modify_among_rivals("late_request", 3, 1)
    assert.same({ 11, 2, 11 }, { doc.n, info.attempts, t:stored(1).n })
  end)

  it("is run again when a writer without receipts took its version", function()
    local t, doc, info = modify_among_rivals("late_request", 0, 1)
    assert.same({ 11, 2, 11 }, { doc.n, info.attempts, t:stored(1).n })
  end)

  for _, kind in ipairs { "timestamp", "date", "uuid" } do
    it(("learns its %s version from the proof"):format(kind), function()
      local t, doc = modify_among_rivals("cut_reply", 3, 0, { type = kind })
      assert.equal(t:stored(1).version, doc.version)
    end)
  end

  it("never takes the timestamp of a later writer for its own", function()
    local t, doc = modify_among_rivals("cut_reply", 0, 1, { type = "timestamp" })
    increment(doc)
    db.fails("conflict", t.coll:save(doc))
    assert.equal(11, t:stored(1).n)
  end)

  it("does not take a document that followed its own creation for a rival's", function()
    local t = open { receipts = 3, version = { start = "clock" } }
    local rival = t:rival { receipts = 3, version = { start = "clock" } }
    db.fails(
      "unknown",
      interrupt(t, "cut_reply", function()
        return t.coll:modify(2, increment, { create = { n = 0 } })
      end, function()
        t:remove(2)
        assert(rival:insert { _id = 2, n = 10 })
      end)
    )
    assert.equal(10, t:stored(2).n)
  end)

  it("reads its receipts again when that reply is lost too", function()
    local t = open { receipts = 3 }
    t.proxy:inject("cut_reply", { commands = { "update" } })
    t.proxy:inject("swallow_reply", { commands = { "find" } })
    assert.equal(2, assert(t.coll:update_if(1, 1, INC, { timeout = 5 })))
    assert.same({ 2, 1 }, { t.proxy:faults().total, t:stored(1).n })
  end)

  it("reads them under an endless timeout too", function()
    local t = open { receipts = 3 }
    t.proxy:inject("cut_reply", { commands = { "update" } })
    assert.equal(2, t.coll:update_if(1, 1, INC, { timeout = math.huge }))
  end)

  it("does not take an insert's receipt for a rival of a first versioned write", function()
    local t = open { receipts = 3, version = { field = "revision" } }
    assert(t:rival({ receipts = 3 }):insert { _id = 2, n = 0 })
    t.proxy:inject("late_request", { commands = { "update" } })
    assert.equal(1, select(2, t.coll:modify(2, increment)).attempts)
    t.proxy:release()
    assert.equal(1, t:stored(2).n)
  end)

  it("waits for a slow insert until the deadline", function()
    local t = open { receipts = 3 }
    assert(t.coll:get(1))
    t.proxy:inject("hold_request", { commands = { "insert" }, delay = 3.6 })
    assert(t.coll:insert({ _id = 2 }, { timeout = 5 }))
  end)
end)

describe("a long record", function()
  it("is cut back only now and then, and never below its size", function()
    local t, lengths = db.open { collection = { receipts = 16 } }, {}
    assert(t.coll:insert { _id = 1, n = 0 })
    for i = 1, 22 do
      local doc = assert(t.coll:modify(1, increment, { once = "key " .. i }))
      local stored = t:stored(1)._occ
      lengths[i] = #stored.commits
      assert.same(
        { "key " .. i, i },
        { stored.once[#stored.once], stored.commits[#stored.commits].v }
      )
      assert(t.coll:save(doc))
    end
    assert.same({ 16, 17, 18, 16, 17, 18, 16 }, { (table.unpack or unpack)(lengths, 15, 21) })
    for version = 23, 82 do
      assert(t.coll:update_if(1, version, INC))
      local kept = #t:stored(1)._occ.commits
      assert.is_true(kept >= 16 and kept <= 32)
    end
  end)
end)
