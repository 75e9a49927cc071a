local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.combine.loop"
local occ = require "mongo_occ"

local it_yields = loop.across_pcall(it, pending)

local function append(name)
  return function(doc)
    table.insert(doc.log, name)
  end
end

local function nothing() end

describe("combining", function()
  local game

  local function open(options)
    game = loop.open(options)
    game:put { _id = 1, log = occ.array(), version = 0 }
  end

  local function modify(fn, opts, key)
    return game:start(function()
      return game.coll:modify(key or 1, fn, opts)
    end)
  end

  -- The first call on a key goes alone, so one that changes nothing makes the next calls a group.
  local function lead(key)
    return modify(game.linger, nil, key)
  end

  local function log()
    return game:stored(1).log
  end

  it("commits a queue of calls with one write, as if each ran alone in order", function()
    open { proxy = true }
    lead()
    local calls = { modify(append "a"), modify(nothing), modify(append "b"), modify(append "c") }
    local seen = {}
    for i, call in ipairs(calls) do
      local doc, info = game:finish(call)
      seen[i] = { doc.version, table.concat(doc.log), info.attempts, info.changed }
    end
    assert.same(
      { { 1, "a", 1, true }, { 1, "a", 1, false }, { 2, "ab", 1, true }, { 3, "abc", 1, true } },
      seen
    )
    local commands = { "find", "listCollections", "listIndexes", "find", "update" }
    assert.same(commands, game.proxy:take_names())
    assert.same({ _id = 1, log = { "a", "b", "c" }, version = 3 }, game:stored(1))
    assert.equal(2, game.client:stats().combined)
  end)

  it("serves callers that loop in one group, not in two halves that take turns", function()
    open()
    local calls = {}
    for i = 1, 20 do
      calls[i] = game:start(function()
        for _ = 1, 20 do
          assert(game.coll:modify(1, append(i)))
        end
      end)
    end
    for _, call in ipairs(calls) do
      game:finish(call)
    end
    assert.equal(400, #log())
    assert.is_true(game.client:stats().commits < 30)
  end)

  it("waits for a first caller whose server is slow, and then combines", function()
    open { proxy = true }
    game.proxy:inject("hold_reply", { commands = { "update" }, delay = 0.6 })
    local calls = {}
    for i = 1, 5 do
      calls[i] = modify(append(i))
    end
    for _, call in ipairs(calls) do
      assert(game:finish(call))
    end
    assert.same({ 5, 3 }, { #log(), game.client:stats().combined })
  end)

  it_yields("combines behind a first caller whose function is slow", function()
    open()
    local slow = modify(function()
      game:sleep(0.8)
    end)
    local calls = { modify(append "a"), modify(append "b"), modify(append "c") }
    for _, call in ipairs(calls) do
      assert(game:finish(call))
    end
    assert.equal(2, game.client:stats().combined)
    assert(game:finish(slow))
  end)

  it("runs each function in its caller's coroutine", function()
    open()
    lead()
    local function call()
      local caller = coroutine.running()
      return game.coll:modify(1, function(doc)
        table.insert(doc.log, coroutine.running() == caller)
      end)
    end
    game:start(call)
    game:finish(game:start(call))
    assert.same({ true, true }, log())
  end)

  it("never saves an intermediate state over a later one", function()
    open()
    lead()
    local first, last = modify(append "a"), modify(append "b")
    local early, late = game:finish(first), game:finish(last)
    early.gold, late.gold = 1, 2
    db.fails("conflict", game.coll:save(early))
    assert.equal(3, game.coll:save(late).version)
  end)

  it("cannot save a table built on state that never committed", function()
    open()
    lead()
    local leaked
    modify(append "a")
    game:finish(modify(function(doc, attempt)
      append "b"(doc)
      if attempt == 1 then
        leaked = doc
        assert(game:rival():modify(1, append "rival"))
      end
    end))
    assert.equal(1, leaked.version)
    assert.error_matches(function()
      game.coll:save(leaked)
    end, "not a document that the library returned")
    assert.same({ "rival", "a", "b" }, log())
  end)

  it_yields("keeps no trace of a function that declines, raises or writes bad data", function()
    open()
    lead()
    local thrown = {}
    modify(append "a")
    local declines = modify(function(doc)
      append "declined"(doc)
      return false, "no"
    end)
    local raises = game:start(function()
      return pcall(game.coll.modify, game.coll, 1, function(doc)
        append "raised"(doc)
        error(thrown)
      end)
    end)
    local damages = modify(append(print))
    assert.equal(2, game:finish(modify(append "b")).version)
    db.fails("aborted", game:finish(declines))
    db.fails("invalid", game:finish(damages))
    assert.equal(thrown, select(2, game:finish(raises)))
    assert.same({ "a", "b" }, log())
  end)

  it("reports a decline on uncommitted state only if that state commits", function()
    open()
    lead()
    modify(function(doc, attempt)
      if attempt > 1 then
        return false
      end
      append "a"(doc)
      assert(game:rival():update_if(1, 0, { ["$set"] = { rival = true } }))
    end)
    local takes_if_free = modify(function(doc)
      if #doc.log > 0 then
        return false, "taken"
      end
      append "b"(doc)
    end)
    assert(game:finish(takes_if_free))
    assert.same({ "b" }, log())
  end)

  it("shows a call every write that ended before it began", function()
    open { proxy = true }
    game.proxy:inject("hold_reply", { commands = { "update" } })
    modify(append "a")
    game:run_until(function()
      return game.proxy:held() == 1
    end)
    game:update(1, { ["$push"] = { log = "unversioned" } })
    local later = modify(append "b")
    game.proxy:release()
    assert.same({ "a", "unversioned", "b" }, game:finish(later).log)
  end)

  it("runs a refused group singly, so that only the guilty call fails", function()
    open()
    assert(game.coll:create_index({ name = 1 }, { unique = true }))
    game:put { _id = 2, name = "taken" }
    lead()
    local first = modify(append "a")
    local guilty = modify(function(doc)
      doc.name = "taken"
    end)
    assert(game:finish(modify(append "b", { attempts = 1 })))
    assert(game:finish(first))
    db.fails("duplicate_key", game:finish(guilty))
    assert.same({ _id = 1, log = { "a", "b" }, version = 2 }, game:stored(1))
  end)

  it("tells each creator of a duplicate that their key does not find", function()
    open()
    local any_case = { locale = "en", strength = 2 }
    assert(game.coll:create_index({ name = 1 }, { unique = true, collation = any_case }))
    game:put { _id = 2, name = "Ada" }
    local key, calls = occ.where("name", "ada"), {}
    for i = 1, 4 do
      calls[i] = modify(append "a", { create = { log = occ.array() }, attempts = 1 }, key)
    end
    for _, call in ipairs(calls) do
      db.fails("duplicate_key", game:finish(call))
    end
  end)

  it("creates, deletes and creates again in order", function()
    game = loop.open()
    lead()
    local opts = { create = { log = occ.array() } }
    local calls = {
      modify(append "a", opts),
      modify(append "b", opts),
      modify(function()
        return occ.DELETE
      end),
      modify(append "missed"),
      modify(append "c", opts),
    }
    assert.is_true(select(2, game:finish(calls[1])).created)
    assert.equal(2, game:finish(calls[2]).version)
    assert.same({ "a", "b" }, game:finish(calls[3]).log)
    db.fails("not_found", game:finish(calls[4]))
    assert.same({ _id = 1, log = { "c" }, version = 1 }, (game:finish(calls[5])))
    assert.same({ "c" }, log())
  end)

  it("does not pass a renamed document to the next call on its where key", function()
    open()
    game:update(1, { ["$set"] = { name = "x" } })
    local key = occ.where("name", "x")
    lead(key)
    modify(function(doc)
      doc.name = "y"
    end, nil, key)
    db.fails("not_found", game:finish(modify(append "late", nil, key)))
    assert.same({}, log())
  end)

  it("lets one of two calls with the same entity tag through", function()
    open()
    lead()
    local first = modify(append "a", { if_match = '"0"' })
    local second = modify(append "b", { if_match = '"0"' })
    assert.same({ "a" }, db.fails("conflict", game:finish(second)).current.log)
    assert(game:finish(first))
  end)

  it("gives a conflict the stored document, with the group's receipt", function()
    open { collection = { receipts = 4, guard = "document" } }
    lead()
    modify(append "a")
    local current = db.fails("conflict", game:finish(modify(nothing, { if_match = '"0"' }))).current
    append "b"(current)
    assert(game.coll:save(current))
  end)

  it_yields("does not pass on an error that came of state which never committed", function()
    open()
    lead()
    modify(function(doc, attempt)
      append "phantom"(doc)
      return attempt == 1 and assert(game:rival():update_if(1, 0, { ["$set"] = { r = 1 } })) > 0
    end)
    assert(game:finish(modify(function(doc)
      game:sleep(0.4)
      assert(#doc.log == 0)
    end)))
  end)

  it("queues calls without sharing writes where the version is no counter", function()
    game = loop.open { collection = { version = { type = "uuid" } } }
    assert(game.coll:insert { _id = 1, log = occ.array() })
    local calls = { modify(append "a"), modify(append "b"), modify(append "c") }
    for _, call in ipairs(calls) do
      assert.equal(1, select(2, game:finish(call)).attempts)
    end
    assert.same({ 4, 0 }, { game.client:stats().commits, game.client:stats().combined })
  end)

  it("is turned off by combine = false", function()
    open { collection = { combine = false } }
    local calls = { modify(append "a"), modify(append "b"), modify(append "c") }
    for _, call in ipairs(calls) do
      assert(game:finish(call))
    end
    assert.same({ 3, 3, 0 }, { #log(), game.client:stats().commits, game.client:stats().combined })
  end)

  describe("is not held up by", function()
    local function stalls(name, seconds)
      local runs = 0
      return function(doc)
        runs = runs + 1
        append(name)(doc)
        game:sleep(runs == 1 and seconds or 0)
      end
    end

    it_yields("a member that stalls, which runs again afterwards", function()
      open()
      lead()
      modify(append "a")
      local slow = modify(stalls("slow", 1.5))
      assert.same({ "a", "b" }, game:finish(modify(append "b")).log)
      assert.is_nil(slow.results)
      assert.same({ "a", "b", "slow" }, game:finish(slow).log)
    end)

    it_yields("a first caller that stalls", function()
      open()
      local slow = modify(stalls("slow", 1.5))
      assert.same({ "a" }, game:finish(modify(append "a")).log)
      assert.is_nil(slow.results)
      assert.same({ "a", "slow" }, game:finish(slow).log)
    end)

    it_yields("a function that modifies its own key", function()
      open()
      lead()
      local nested = false
      assert(game:finish(modify(function(doc)
        if not nested then
          nested = assert(game.coll:modify(1, append "inner"))
        end
        append "outer"(doc)
      end)))
      assert.same({ "inner", "outer" }, log())
    end)

    it("a first caller that is killed", function()
      open()
      modify(append "killed", { timeout = 60 }).killed = true
      local began = clock.now()
      assert.same({ "a" }, game:finish(modify(append "a")).log)
      assert.is_true(clock.now() - began < 1.9, "it waited as if for a reply")
    end)

    it("a crowd that is killed in the queue", function()
      open()
      lead()
      for _ = 1, 200 do
        modify(append "killed").killed = true
      end
      assert.same({ "a" }, game:finish(modify(append "a", { timeout = 3 })).log)
    end)

    it_yields("a member that is killed before the send: those after it run again", function()
      open()
      lead()
      local victim, saw = modify(append "killed"), {}
      assert(game:finish(modify(function(doc)
        saw[#saw + 1], victim.killed = table.concat(doc.log), true
        game:sleep(0.03)
        append "b"(doc)
      end)))
      assert.same({ "killed", "" }, saw)
      assert.same({ "b" }, log())
    end)

    it("a member that times out before the send, and is never written", function()
      open()
      lead()
      local began = clock.now()
      local hasty = modify(append "hasty", { timeout = 0.7 })
      assert(game:finish(modify(function(doc)
        clock.sleep(math.max(0, began + 0.75 - clock.now()))
        append "b"(doc)
      end)))
      db.fails("unavailable", game:finish(hasty))
      assert.same({ "b" }, log())
    end)

    it("a member that times out after the send, and gets unknown", function()
      open { proxy = true }
      game.proxy:inject("hold_reply", { commands = { "update" } })
      lead()
      local hasty, patient = modify(append "hasty", { timeout = 0.7 }), modify(append "b")
      db.fails("unknown", game:finish(hasty))
      game.proxy:release()
      assert.same({ "hasty", "b" }, game:finish(patient).log)
    end)

    it("a group's read that is never answered", function()
      open { proxy = true }
      game.proxy:inject("swallow_reply", { commands = { "find" }, skip = 1 })
      lead()
      assert.same({ "a" }, game:finish(modify(append "a", { timeout = 4 })).log)
    end)

    describe("a group whose reply never comes:", function()
      local stuck
      before_each(function()
        open { proxy = true }
        game.proxy:inject("swallow_reply", { commands = { "update" } })
        lead()
        stuck = modify(append "a")
        game:run_until(function()
          return #log() == 1
        end)
      end)

      it("a later call passes it", function()
        assert.same({ "a" }, game:finish(modify(nothing, { timeout = 1.5 })).log)
        assert.is_nil(stuck.results)
        game.client:close()
        db.fails("unknown", game:finish(stuck))
      end)

      it("a later write lands once the pool has asked again", function()
        assert.same({ "a", "b" }, game:finish(modify(append "b", { timeout = 1.8 })).log)
        assert.same({ "a" }, game:finish(stuck).log)
      end)
    end)
  end)

  it_yields("keeps every change of a seeded crowd that declines, raises and races", function()
    open()
    math.randomseed(7)
    local calls, expected = {}, 0
    for n = 1, 300 do
      local mood = math.random(20)
      calls[n] = game:start(function()
        game:sleep(math.random() / 4)
        return pcall(game.coll.modify, game.coll, 1, function(doc, attempt)
          append(n)(doc)
          if mood == 3 then
            game:sleep(0.002)
          elseif mood == 4 and attempt == 1 and n % 3 == 0 then
            assert(game:rival():modify(1, append(0)))
          end
          return mood ~= 1 and (mood ~= 2 or error("raised"))
        end)
      end)
      calls[n].succeeds = mood > 2
    end
    for n, call in ipairs(calls) do
      local ok, doc = game:finish(call)
      assert.equal(call.succeeds, ok and doc ~= nil)
      call.version, expected = call.succeeds and doc.version, expected + (call.succeeds and 1 or 0)
      assert.is_true(not call.succeeds or doc.log[doc.version] == n)
    end
    for place, n in ipairs(log()) do
      assert.is_true(n == 0 or calls[n].version == place)
      expected = expected - (n == 0 and 0 or 1)
    end
    assert.equal(0, expected)
    game:run_until(function()
      return game:is_idle()
    end)
    assert.same({}, game.client.lanes)
  end)
end)
