local clock = require "spec.support.clock"
local db = require "spec.support.db"
local occ = require "mongo_occ"

local function earn(doc)
  doc.gold = doc.gold + 1
end

local function nothing() end

describe("modify", function()
  local t
  before_each(function()
    t = db.open()
    t:put { _id = 1, gold = 5, version = 1 }
  end)

  local function rival_earns()
    assert(t:rival():modify(1, earn))
  end

  -- Earns, and loses the race in its first so many attempts.
  local function loses(times)
    return function(doc, attempt)
      earn(doc)
      if attempt <= times then
        rival_earns()
      end
    end
  end

  describe("takes from its function", function()
    it("nothing, true or the document as a save", function()
      for _, result in ipairs { nothing, rawequal, assert } do
        local doc, info = t.coll:modify(1, function(doc)
          earn(doc)
          return result(doc, doc)
        end)
        assert.same(t:stored(1), doc)
        assert.same({ 1, true, false }, { info.attempts, info.changed, info.created })
      end
      assert.same({ _id = 1, gold = 8, version = 4 }, t:stored(1))
    end)

    it("no change as no write", function()
      local doc, info = t.coll:modify(1, nothing)
      assert.is_false(info.changed)
      assert.same({ 1, 1 }, { doc.version, t:stored(1).version })
    end)

    it("nil or false as a decline", function()
      local failure = db.fails(
        "aborted",
        t.coll:modify(1, function(doc)
          earn(doc)
          return nil, "not enough gold"
        end)
      )
      assert.same({ "not enough gold", "not enough gold" }, { failure.reason, failure.message })
      local reason = { need = 30 }
      local function decline(verdict, why)
        return db.fails(
          "aborted",
          t.coll:modify(1, function()
            return verdict, why
          end)
        )
      end
      assert.equal(reason, decline(false, reason).reason)
      assert.matches("declined", decline(nil).message)
      assert.equal(5, t:stored(1).gold)
    end)

    it("a replacement, which it leaves alone", function()
      local replacement = { silver = 1 }
      local doc = t.coll:modify(1, function()
        return occ.replace(replacement)
      end)
      assert.same({ silver = 1 }, replacement)
      assert.same({ _id = 1, silver = 1, version = 2 }, doc)
      assert.same(doc, t:stored(1))
    end)

    it("an update as no replacement", function()
      db.fails(
        "invalid",
        t.coll:modify(1, function()
          return occ.replace { ["$inc"] = { gold = 1 } }
        end)
      )
    end)

    it("DELETE at the version that it saw", function()
      local doc, info = t.coll:modify(1, function(_, attempt)
        if attempt == 1 then
          rival_earns()
        end
        return occ.DELETE
      end)
      assert.same({ 6, 2, true }, { doc.gold, info.attempts, info.deleted })
      assert.is_nil(t:stored(1))
    end)

    it("anything else as misuse", function()
      for _, stray in ipairs { { subject = "mail" }, 5, "text" } do
        assert.error_matches(function()
          t.coll:modify(1, function(doc)
            earn(doc)
            return stray
          end)
        end, "the function returned a")
      end
      assert.equal(5, t:stored(1).gold)
    end)

    it("an error as the caller's own", function()
      local thrown = {}
      local ok, caught = pcall(t.coll.modify, t.coll, 1, function(doc)
        earn(doc)
        error(thrown)
      end)
      assert.is_false(ok)
      assert.equal(thrown, caught)
      assert.equal(5, t:stored(1).gold)
    end)
  end)

  it("starts again on a fresh table after a conflict", function()
    local tables, conflicts = {}, {}
    local doc, info = t.coll:modify(1, function(doc, attempt)
      tables[doc] = attempt
      loses(2)(doc, attempt)
    end, {
      on_retry = function(attempt, failure)
        conflicts[attempt] = { failure.kind, failure.current.gold }
      end,
    })
    assert.same({ 3, 3, 8 }, { info.attempts, tables[doc], t:stored(1).gold })
    assert.same({ { "conflict", 6 }, { "conflict", 7 } }, conflicts)
  end)

  it("returns a document that can be saved", function()
    local doc = assert(t.coll:modify(1, earn))
    earn(doc)
    assert.equal(3, t.coll:save(doc).version)
  end)

  if _VERSION ~= "Lua 5.1" or jit then
    it("lets its function yield", function()
      local call = coroutine.wrap(function()
        return t.coll:modify(1, function(doc)
          doc.gold = coroutine.yield("how much?")
        end)
      end)
      assert.equal("how much?", call())
      assert.equal(9, call(9).gold)
    end)
  end

  it("is exhausted at its last attempt", function()
    local failure = db.fails("exhausted", t.coll:modify(1, loses(9), { attempts = 2 }))
    assert.equal(7, failure.current.gold)
  end)

  it("is exhausted at its deadline", function()
    local began = clock.now()
    db.fails("exhausted", t.coll:modify(1, loses(math.huge), { timeout = 1 }))
    assert.is_true(clock.now() - began < 2)
  end)

  it("takes its defaults from the collection, and its waits from backoff", function()
    local asked = {}
    local coll = t.client:collection(t.name, {
      attempts = 3,
      backoff = function(attempt)
        asked[#asked + 1] = attempt
        return 0.05
      end,
    })
    local began = clock.now()
    db.fails("exhausted", coll:modify(1, loses(9)))
    assert.same({ 1, 2 }, asked)
    assert.is_true(clock.now() - began >= 0.1)
    assert(coll:modify(1, loses(3), { attempts = 4, backoff = { base = 0, cap = 0 } }))
  end)

  it("does not retry a broken unique index", function()
    assert(t.coll:create_index({ gold = 1 }, { unique = true }))
    t:put { _id = 2, gold = 6 }
    local runs = 0
    db.fails(
      "duplicate_key",
      t.coll:modify(1, function(doc)
        runs = runs + 1
        earn(doc)
      end)
    )
    assert.equal(1, runs)
  end)

  it("does not bring back a document that was deleted meanwhile", function()
    db.fails(
      "not_found",
      t.coll:modify(1, function(doc)
        earn(doc)
        t:remove(1)
      end)
    )
    assert.is_nil(t:stored(1))
  end)

  it("never lands on a document that took over its where key", function()
    local key = occ.where("gold", 5)
    local doc = t.coll:modify(key, function(doc, attempt)
      doc.touched = attempt
      if attempt == 1 then
        rival_earns()
        t:put { _id = 2, gold = 5, version = 1 }
      end
    end)
    assert.same({ _id = 2, gold = 5, touched = 2, version = 2 }, doc)
    assert.is_nil(t:stored(1).touched)
  end)

  it("is two commands, and a save is one", function()
    local watched = db.open { proxy = true }
    watched:put { _id = 1, gold = 5, version = 1 }
    local doc = assert(watched.coll:modify(1, earn))
    earn(doc)
    assert(watched.coll:save(doc))
    assert(watched.coll:modify(1, earn, { from = doc }))
    assert.same({ "find", "update", "update", "update" }, watched.proxy:take_names())
  end)

  describe("with create", function()
    it("starts from it where there is no document, and stores it even unchanged", function()
      local create = { gold = 0 }
      local doc, info = t.coll:modify(2, earn, { create = create })
      assert.same({ _id = 2, gold = 1, version = 1 }, doc)
      assert.same({ true, true }, { info.created, info.changed })
      assert(t.coll:modify(3, nothing, { create = create }))
      assert.same({ _id = 3, gold = 0, version = 1 }, t:stored(3))
      assert.is_false(select(2, t.coll:modify(1, earn, { create = create })).created)
      assert.same({ gold = 0 }, create)
    end)

    it("stores nothing after a decline", function()
      db.fails("aborted", t.coll:modify(2, io.type, { create = {} }))
      assert.is_nil(t:stored(2))
    end)

    it("refuses one that the key would not find", function()
      db.fails("invalid", t.coll:modify(2, nothing, { create = { _id = 3 } }))
    end)

    it(
      "needs a unique index for a where key, and takes a rival's document as a conflict",
      function()
        local key, opts = occ.where("profile.name", "bob"), { create = { gold = 0 } }
        assert.matches("unique index", db.fails("invalid", t.coll:modify(key, earn, opts)).message)
        assert(t.coll:create_index({ ["profile.name"] = 1 }, { unique = true }))
        local doc, info = t.coll:modify(key, function(doc, attempt)
          earn(doc)
          if attempt == 1 then
            assert(t:rival():modify(key, earn, opts))
          end
        end, opts)
        assert.same({ 2, "bob", false }, { doc.gold, doc.profile.name, info.created })
        assert.equal(2, #t:all())
      end
    )

    it("does not trust a partial index that may leave its document out", function()
      local partial = { unique = true, partialFilterExpression = { active = true } }
      assert(t.coll:create_index({ name = 1 }, partial))
      db.fails("invalid", t.coll:modify(occ.where("name", "x"), nothing, { create = {} }))
    end)

    it("takes a where key on one element of an array", function()
      assert(t.coll:create_index({ emails = 1 }, { unique = true, sparse = true }))
      local key = occ.where("emails", "x")
      local doc =
        assert(t.coll:modify(key, nothing, { create = { emails = { "w", "x" }, gold = 0 } }))
      assert.equal(1, t.coll:modify(key, earn, { from = doc }).gold)
    end)

    it("tries again when the rival that took its where key is deleted at once", function()
      assert(t.coll:create_index({ name = 1 }, { unique = true, sparse = true }))
      local read = require "mongo_occ.store.read"
      local one = read.one
      finally(function()
        read.one = one
      end)
      local doc, info = t.coll:modify(occ.where("name", "ada"), function(_, attempt)
        if attempt == 1 then
          t:put { _id = 2, name = "ada" }
          function read.one(...)
            read.one = one
            t:remove(2)
            return one(...)
          end
        end
      end, { create = { gold = 9 } })
      assert.same({ 9, true }, { assert(doc, info).gold, info.created })
    end)

    it("reports a duplicate on its where key's fields that the key does not find", function()
      local any_case = { locale = "en", strength = 2 }
      assert(t.coll:create_index({ name = 1 }, { unique = true, collation = any_case }))
      t:put { _id = 2, name = "Ada" }
      local key = occ.where("name", "ada")
      db.fails("duplicate_key", t.coll:modify(key, nothing, { create = {} }))
      for attempts = 1, 2 do
        db.fails("duplicate_key", t.coll:modify(key, nothing, { create = {}, attempts = attempts }))
      end
    end)

    it("reports a duplicate that is no rival", function()
      assert(t.coll:create_index({ gold = 1 }, { unique = true }))
      db.fails("duplicate_key", t.coll:modify(2, nothing, { create = { gold = 5 } }))
    end)
  end)

  describe("with from", function()
    it("falls back on a read when it is stale, and leaves it alone", function()
      local from = assert(t.coll:get(1))
      rival_earns()
      local doc, info = t.coll:modify(1, earn, { from = from })
      assert.same({ 7, 2, 5 }, { doc.gold, info.attempts, from.gold })
    end)

    it("confirms a decline or a no-op", function()
      local from = assert(t.coll:get(1))
      rival_earns()
      local function spend(doc)
        return doc.gold > 5, "too poor"
      end
      assert.equal(6, t.coll:modify(1, spend, { from = from }).gold)
      assert.equal(6, t.coll:modify(1, nothing, { from = from }).gold)
    end)

    it("refuses unsaved edits, and another key's document", function()
      local from = assert(t.coll:get(1))
      db.fails("invalid", t.coll:modify(2, earn, { from = from }))
      earn(from)
      assert.matches(
        "unsaved",
        db.fails("invalid", t.coll:modify(1, earn, { from = from })).message
      )
    end)
  end)

  describe("with if_match", function()
    it("takes the tag of a document or a version, in any form of the header", function()
      assert.equal('"1"', t.coll:etag(assert(t.coll:get(1))))
      for version, form in ipairs { "%s", "W/%s", ' "x" ,, W/"y",%s\t', "*" } do
        assert(t.coll:modify(1, earn, { if_match = form:format(t.coll:etag(version)) }))
      end
      t:put { _id = 2, gold = 0 }
      assert(t.coll:modify(2, earn, { if_match = t.coll:etag(occ.UNVERSIONED) }))
    end)

    it("conflicts without running the function again", function()
      assert.equal(
        5,
        db.fails("conflict", t.coll:modify(1, error, { if_match = '"2"' })).current.gold
      )
      db.fails("conflict", t.coll:modify(1, loses(9), { if_match = '"1"' }))
      assert.equal(6, t:stored(1).gold)
    end)

    it("is exhausted, not in conflict, when any version would have done", function()
      local options = { if_match = "*", attempts = 2 }
      db.fails("exhausted", t.coll:modify(1, loses(9), options))
      options = { if_match = "*", timeout = 0.3 }
      db.fails("exhausted", t.coll:modify(1, loses(math.huge), options))
    end)

    it("creates nothing", function()
      db.fails("not_found", t.coll:modify(2, nothing, { if_match = "*", create = {} }))
    end)

    it("calls a malformed header invalid", function()
      local headers = { "", "1", '"1', '"1" "2"', '*, "1"', 'w/"1"', '"1"\r\nX: y', '"1"\0' }
      for _, header in ipairs(headers) do
        db.fails("invalid", t.coll:modify(1, earn, { if_match = header }))
      end
    end)
  end)
end)
