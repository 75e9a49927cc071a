local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.combine.loop"
local occ = require "mongo_occ"
local process = require "spec.support.process"

local FAST_WRITER = [[
  local uri, name = ...
  local coll = assert(require("mongo_occ").connect(uri)):collection(name, { fair = true })
  local function add(doc)
    doc.fast = doc.fast + 1
    return not doc.stop
  end
  local count = 0
  while coll:modify(1, add) do
    count = count + 1
  end
  io.write(count)
]]

local function add(doc)
  doc.slow = doc.slow + 1
end

describe("fair = true", function()
  local t

  local function open(opener, options)
    options = options or {}
    options.collection = options.collection or {}
    options.collection.fair = true
    t = opener.open(options)
    t:put { _id = 1, fast = 0, slow = 0, version = 1 }
  end

  local function turn()
    return (t:stored(1)._occ or {}).turn
  end

  local function leave_mark()
    t:update(1, { ["$set"] = { ["_occ.turn"] = { id = occ.object_id() } } })
  end

  local function interfere()
    assert(t.other_client:collection(t.name):modify(1, function(doc)
      doc.fast = doc.fast + 1
    end))
  end

  -- A function that loses until the document is marked, and then goes on as `marked`.
  local function loses_until(marked)
    return function(doc)
      if turn() then
        return marked(doc)
      end
      interfere()
      add(doc)
    end
  end

  local function race(call_slowly)
    local writers = {}
    for i = 1, 2 do
      writers[i] = process.lua_source(FAST_WRITER, { t.uri, t.name })
    end
    clock.wait_until("the fast writers", function()
      return t:stored(1).fast > 20
    end)
    local calls = call_slowly()
    t:update(1, { ["$set"] = { stop = true }, ["$inc"] = { version = 1 } })
    local fast = tonumber(writers[1]:finish()) + tonumber(writers[2]:finish())
    assert.same({ fast, calls }, { t:stored(1).fast, t:stored(1).slow })
  end

  local function add_slowly(doc)
    clock.sleep(0.03)
    add(doc)
  end

  it("lets a slow function win against two fast processes", function()
    open(db)
    race(function()
      for _ = 1, 5 do
        assert(t.coll:modify(1, add_slowly, { attempts = 12 }))
      end
      return 5
    end)
  end)

  it("does the same for callers that are combined", function()
    open(loop)
    race(function()
      local calls = {}
      for i = 1, 4 do
        calls[i] = t:start(function()
          return t.coll:modify(1, add_slowly, { attempts = 20 })
        end)
      end
      for _, call in ipairs(calls) do
        assert(t:finish(call))
      end
      return #calls
    end)
  end)

  it("marks the document at the same version, and unmarks it with the commit", function()
    open(db, { proxy = true, collection = { receipts = 4 } })
    local function check(doc)
      assert.same({ _id = 1, fast = 3, slow = 0, version = 4 }, doc)
      t.proxy:take_names()
      add(doc)
    end
    assert.equal(5, assert(t.coll:modify(1, loses_until(check))).version)
    assert.same({ "update" }, t.proxy:take_names())
    assert.is_nil(turn())
    assert.equal(1, #t:stored(1)._occ.commits)
  end)

  it("makes no other writer conflict, and holds up none that is not fair", function()
    open(db)
    local plain, early = t.other_client:collection(t.name), nil
    assert(t.coll:modify(1, function(doc)
      if not turn() then
        interfere()
        early = assert(plain:get(1))
      elseif early then
        early.saved = true
        assert(plain:save(early))
        early = nil
        assert.is_table(turn())
      end
      add(doc)
    end))
    assert.same({ true, 1 }, { t:stored(1).saved, t:stored(1).slow })
  end)

  it("gives the turn back when the function declines", function()
    open(db)
    local function decline()
      return false
    end
    db.fails("aborted", t.coll:modify(1, loses_until(decline)))
    assert.is_nil(turn())
  end)

  it("gives the turn back when the attempts run out", function()
    open(db)
    local had_turn
    db.fails(
      "exhausted",
      t.coll:modify(1, function(doc)
        had_turn = turn()
        interfere()
        add(doc)
      end, { attempts = 4 })
    )
    assert.is_table(had_turn)
    assert.is_nil(turn())
  end)

  it("gives a lane's turn back when its last caller has left", function()
    open(loop)
    local had_turn
    t:start(function()
      return t.coll:modify(1, function() end)
    end)
    local call = t:start(function()
      return t.coll:modify(1, function(doc)
        had_turn = turn()
        interfere()
        add(doc)
      end, { attempts = 4 })
    end)
    db.fails("exhausted", t:finish(call))
    t:run_until(t.is_idle)
    assert.is_table(had_turn)
    assert.is_nil(turn())
  end)

  it("does not put a mark that it removed back with a whole document", function()
    open(db)
    leave_mark()
    assert(t.coll:modify(1, function(doc)
      doc["example.com"] = true
    end, { timeout = 0.95 }))
    assert.is_nil(turn())
  end)

  it("does not let a turn use up the time of a group's hastiest call", function()
    open(loop)
    local function start(timeout)
      return t:start(function()
        return t.coll:modify(1, add, { timeout = timeout })
      end)
    end
    t:start(function()
      return t.coll:modify(1, function()
        leave_mark()
      end)
    end)
    local patient, hasty = start(10), start(0.95)
    assert(t:finish(hasty))
    assert(t:finish(patient))
  end)

  it("waits for another's turn, and removes one whose owner has gone", function()
    open(db)
    leave_mark()
    local began = clock.now()
    assert(t.coll:modify(1, function() end))
    assert.is_true(clock.now() - began >= 1)
    assert.is_nil(turn())
    assert.equal(1, t:stored(1).version)
  end)

  it("does not let a turn use up a call's time", function()
    open(db)
    leave_mark()
    assert.equal(1, assert(t.coll:modify(1, add, { timeout = 0.95 })).slow)
    assert.is_nil(turn())
  end)

  it("does without the mark where a validator refuses it", function()
    open(db)
    t:command("collMod", t.name, "validator", { _occ = { ["$exists"] = false } })
    assert(t.coll:modify(1, function(doc, attempt)
      if attempt <= 5 then
        interfere()
      end
      add(doc)
    end))
    assert.same({ _id = 1, fast = 5, slow = 1, version = 7 }, t:stored(1))
  end)

  it("is refused beside the document guard, which a mark would trip", function()
    open(db)
    assert.error_matches(function()
      t.client:collection(t.name, { fair = true, guard = "document" })
    end, 'fair cannot go with guard = "document"')
  end)
end)
