local db = require "spec.support.db"
local occ = require "mongo_occ"

local SET = { ["$set"] = { title = "Sir" } }

describe("insert", function()
  it("returns the stored document and leaves its argument alone", function()
    local t = db.open()
    local given = { gold = 1 }
    local doc = assert(t.coll:insert(given))
    assert.same({ gold = 1 }, given)
    assert.same({ _id = doc._id, gold = 1, version = 1 }, t:stored(doc._id))
    assert.equal(occ.encode(t:stored(doc._id)), occ.encode(doc))
  end)

  it("tells the same _id from another unique index", function()
    local t = db.open()
    assert(t.coll:create_index({ name = 1 }, { unique = true }))
    assert(t.coll:insert { _id = 1, name = "a" })
    assert.equal(1, db.fails("exists", t.coll:insert { _id = 1, name = "b" }).key)
    db.fails("duplicate_key", t.coll:insert { _id = 2, name = "a" })
  end)

  it("does not overwrite a field of the caller's that is named like the version", function()
    local t = db.open()
    assert.matches("version.field", db.fails("invalid", t.coll:insert { version = "1.2" }).message)
    db.fails("invalid", t.coll:insert { _occ = 1 })
    assert.same({}, t:all())
  end)

  it("starts at the collection's own field and number", function()
    local t = db.open { collection = { version = { field = "__v", start = 0 } } }
    assert(t.coll:insert { _id = 1, version = "mine" })
    assert.same({ _id = 1, version = "mine", __v = 0 }, t:stored(1))
  end)

  it("never repeats a version after a delete, when it starts at the clock", function()
    local t = db.open { collection = { version = { start = "clock" } } }
    local stale = assert(t.coll:insert { _id = 1 })
    assert(t.coll:delete_if(1, stale.version))
    assert.is_true(t.coll:insert({ _id = 1 }).version ~= stale.version)
    stale.gold = 1
    db.fails("conflict", t.coll:save(stale))
  end)
end)

describe("a write at a version", function()
  local t
  before_each(function()
    t = db.open()
    t:put { _id = 1, gold = 5, version = 3 }
  end)

  it("succeeds once, and then conflicts", function()
    assert.equal(4, t.coll:update_if(1, 3, SET))
    local failure = db.fails("conflict", t.coll:update_if(1, 3, SET))
    assert.same({ _id = 1, gold = 5, title = "Sir", version = 4 }, failure.current)
    assert.matches("version 4", failure.message)
  end)

  it("is guarded in every form", function()
    db.fails("conflict", t.coll:replace_if(1, 2, {}))
    db.fails("conflict", t.coll:delete_if(1, 2))
    db.fails("conflict", t.coll:find_and_modify_if(1, 2, SET))
    db.fails("conflict", t.coll:update_if(1, occ.UNVERSIONED, SET))
    assert.same({ _id = 1, gold = 5, version = 3 }, t:stored(1))
  end)

  it("never brings a document back", function()
    assert.is_true(t.coll:delete_if(1, 3))
    db.fails("not_found", t.coll:update_if(1, 3, SET))
    db.fails("not_found", t.coll:replace_if(1, 3, {}))
    db.fails("not_found", t.coll:find_and_modify_if(1, 3, SET))
    db.fails("not_found", t.coll:delete_if(1, 3))
    assert.same({}, t:all())
  end)

  it("returns the document from before or after", function()
    assert.same({ _id = 1, gold = 5, version = 3 }, t.coll:find_and_modify_if(1, 3, SET))
    local after = t.coll:find_and_modify_if(
      1,
      4,
      { ["$inc"] = { gold = 1 } },
      { returning = "after" }
    )
    assert.same({ _id = 1, gold = 6, title = "Sir", version = 5 }, after)
  end)

  it("applies the caller's $inc beside its own", function()
    assert.equal(4, t.coll:update_if(1, 3, { ["$inc"] = { gold = 2 } }))
    assert.same({ _id = 1, gold = 7, version = 4 }, t:stored(1))
  end)

  it("raises for anything but a version", function()
    for _, version in ipairs {
      { nil },
      { "3" },
      { 3.5 },
      { occ.null },
      { { ["$gt"] = 0 } },
      { true },
    } do
      assert.error_matches(function()
        t.coll:update_if(1, version[1], SET)
      end, "the version must be")
    end
    assert.equal(3, t:stored(1).version)
  end)

  it("takes a whole float, as JSON gives it", function()
    assert.equal("4", tostring(t.coll:update_if(1, 3.0, SET)))
  end)

  it("takes 0 as an ordinary version, and a missing one as UNVERSIONED", function()
    t:put({ _id = "zero", version = 0 }, { _id = "none" })
    db.fails("conflict", t.coll:update_if("zero", occ.UNVERSIONED, SET))
    db.fails("conflict", t.coll:update_if("none", 0, SET))
    assert.equal(1, t.coll:update_if("zero", 0, SET))
    assert.equal(1, t.coll:update_if("none", occ.UNVERSIONED, SET))
    db.fails("conflict", t.coll:update_if("none", occ.UNVERSIONED, SET))
  end)

  it("refuses an update that is empty, plain, or touches the library's fields", function()
    for _, update in ipairs {
      {},
      { gold = 1 },
      { ["$set"] = 1 },
      { ["$set"] = { version = 9 } },
      { ["$inc"] = { ["version.x"] = 1 } },
      { ["$unset"] = { _occ = true } },
      { ["$set"] = { _id = 2 } },
      { ["$rename"] = { gold = "version" } },
      { { ["$set"] = { version = 1 } } },
    } do
      db.fails("invalid", t.coll:update_if(1, 3, update))
    end
    assert.equal(4, t.coll:update_if(1, 3, { ["$set"] = { versions = 1 } }))
  end)

  it("passes on the server's refusal", function()
    local push = { ["$push"] = { gold = 1 } }
    assert.equal(2, db.fails("server", t.coll:update_if(1, 3, push)).code)
  end)

  it("replaces with a document that omits or repeats _id and the version", function()
    assert.equal(4, t.coll:replace_if(1, 3, { price = "$gold", ["a.b"] = 1 }))
    assert.same({ _id = 1, price = "$gold", ["a.b"] = 1, version = 4 }, t:stored(1))
    assert.equal(5, t.coll:replace_if(1, 4, { _id = 1, version = 4 }))
    db.fails("invalid", t.coll:replace_if(1, 5, { _id = 2 }))
    db.fails("invalid", t.coll:replace_if(1, 5, { version = 9 }))
    assert.matches("update_if", db.fails("invalid", t.coll:replace_if(1, 5, SET)).message)
    assert.same({ _id = 1, version = 5 }, t:stored(1))
  end)

  it("takes a where key", function()
    local key = occ.where("gold", 5)
    assert.equal(4, t.coll:update_if(key, 3, SET))
    db.fails("invalid", t.coll:replace_if(key, 4, { _id = 2 }))
    assert.equal(5, t.coll:replace_if(key, 4, { gold = 5 }))
    assert.equal(key, db.fails("conflict", t.coll:delete_if(key, 4)).key)
  end)
end)

describe("occ.retry", function()
  it("runs again on a conflict, and returns what the function last returned", function()
    local t = db.open()
    t:put { _id = 1, version = 3 }
    local seen = {}
    local version = occ.retry(function(attempt)
      return t.coll:update_if(1, attempt, SET)
    end, {
      on_retry = function(attempt, failure)
        seen[attempt] = failure.kind
      end,
    })
    assert.equal(4, version)
    assert.same({ "conflict", "conflict" }, seen)
  end)

  it("stops at any other failure, at its cap and at its deadline", function()
    local t = db.open()
    t:put { _id = 1, version = 3 }
    local runs = 0
    local function stale(key)
      return function(attempt)
        runs = attempt
        return t.coll:update_if(key, 1, SET)
      end
    end
    db.fails("not_found", occ.retry(stale(2)))
    assert.equal(1, runs)
    db.fails("conflict", occ.retry(stale(1), { attempts = 3 }))
    assert.equal(3, runs)
    db.fails("conflict", occ.retry(stale(1), { timeout = 0.2 }))
  end)
end)
