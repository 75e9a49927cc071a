local db = require "spec.support.db"
local occ = require "mongo_occ"

describe("a function's argument", function()
  local t

  before_each(function()
    t = db.open()
    t:put { _id = 1, name = "gig", at = occ.date_ms(0), stats = { n = 1 }, version = 1 }
  end)

  local calls = {
    modify = function(key, fn)
      return t.coll:modify(key, fn)
    end,
    transact = function(key, fn)
      local docs, info, failure = t.client:transact({ { t.coll, key } }, fn)
      return docs and docs[1], info, failure
    end,
  }

  for name, call in pairs(calls) do
    it("shows its changes inside " .. name, function()
      assert(call(1, function(doc)
        assert.same({}, t.coll:changes(doc))
        doc.stats.n, doc.new = 2, true
        assert.same({ "new", "stats.n" }, t.coll:changes(doc))
      end))
    end)

    it("is replaced in place inside " .. name, function()
      local body = { at = "2030-01-01T00:00:00Z", stats = { n = 5 }, big = occ.int64(1) }
      local doc = assert(call(occ.where("name", "gig"), function(doc)
        occ.replace(doc, body)
        assert.same({ 1, "gig" }, { doc._id, doc.name })
        assert.same({ "at", "big", "stats.n" }, t.coll:changes(doc))
        doc.stats.n = doc.stats.n + 1
      end))
      local stored = t:stored(1)
      assert.same({ occ.date(body.at), 6, 2 }, { stored.at, stored.stats.n, stored.version })
      assert.same({ stored.at, 2, 5 }, { doc.at, doc.version, body.stats.n })
      assert.equal(1, #t:all { big = { ["$type"] = "long" } })

      assert(call(1, function(again)
        again.dropped = true
        occ.replace(again, { only = 1 })
      end))
      assert.same({ _id = 1, only = 1, version = 3 }, t:stored(1))
    end)

    it("is not saved without a write that was made and dropped inside " .. name, function()
      for text, drop in pairs {
        ["occ.insert"] = function()
          occ.insert(t.coll, { _id = 2 })
        end,
        ["occ.update"] = function()
          occ.update(t.coll, 1, { ["$set"] = { seen = true } })
        end,
        ["occ.replace"] = function()
          occ.replace { name = "fair" }
        end,
      } do
        assert.error_matches(function()
          call(1, function(doc)
            doc.stats.n = 2
            drop()
          end)
        end, text)
      end
      assert.equal(1, t:stored(1).version)
    end)

    it("makes a bad replacement invalid inside " .. name, function()
      for _, body in ipairs {
        { _id = 2 },
        { version = 7 },
        { ["$set"] = { name = "x" } },
        { at = "soon" },
        { name = "\255" },
      } do
        db.fails(
          "invalid",
          call(1, function(doc)
            occ.replace(doc, body)
          end)
        )
      end
      assert.equal(1, t:stored(1).version)
    end)
  end

  it("is the only table that occ.replace takes, and nil is no replacement", function()
    assert.error_matches(function()
      occ.replace(assert(t.coll:get(1)), {})
    end, "argument")
    assert.error_matches(function()
      calls.transact(1, function(doc)
        occ.replace(doc, nil)
      end)
    end, "the replacement must be a table")
  end)

  it("can be replaced straight from a call that has a second result", function()
    t:put { _id = 2 }
    local other = t.client:collection(db.unique_name())
    for n, fetch in ipairs {
      function()
        return other:modify(2, function(doc)
          doc.n = 1
        end, { create = {} })
      end,
      function()
        return other:update(2, { ["$inc"] = { n = 1 } }, { returning = "after" })
      end,
      function()
        local doc = assert(other:get(2))
        assert(other:update(2, { ["$inc"] = { n = 1 } }))
        return other:refresh(doc)
      end,
    } do
      assert(t.coll:modify(2, function()
        local source, second = assert(fetch())
        source.version = nil
        return occ.replace(source, second)
      end))
      assert.equal(n, t:stored(2).n)
    end
  end)

  it("is not what update returns from before it creates, and the message says so", function()
    local opts = { create = { n = 0 }, returning = "before" }
    local before = assert(t.coll:update(2, { ["$inc"] = { n = 1 } }, opts))
    assert.error_matches(function()
      t.coll:changes(before)
    end, "never stored")
  end)
end)

describe("info.entries", function()
  it("says what became of each entry, and that a replay did nothing", function()
    local t = db.open()
    t:put({ _id = "read" }, { _id = "edited" }, { _id = "deleted" })
    local entries = {
      { t.coll, "read", create = {} },
      { t.coll, "edited" },
      { t.coll, "deleted" },
      { t.coll, "created", create = {} },
    }
    local function run()
      local _, info = assert(t.client:transact(entries, function(_, edited, deleted)
        edited.n = 1
        occ.delete(deleted)
      end, { once = "k" }))
      return info.entries
    end
    local nothing = { created = false, changed = false, deleted = false }
    assert.same({
      nothing,
      { created = false, changed = true, deleted = false },
      { created = false, changed = true, deleted = true },
      { created = true, changed = true, deleted = false },
    }, run())
    assert.same({ nothing, nothing, nothing, nothing }, run())
  end)
end)
