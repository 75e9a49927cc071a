-- No write takes a document out of its scope, and no failure shows another's.
local db = require "spec.support.db"
local leases = require "spec.leases.support"
local many = require "spec.many.support"
local occ = require "mongo_occ"
local support = require "spec.scopes.support"

local column, increment = many.column, many.increment

local INC, SLUG = { ["$inc"] = { n = 1 } }, occ.where("slug", "s")

local function refused(...)
  assert.matches('"tenant" is the scope\'s', db.fails("invalid", ...).message, 1, true)
end

local function discreet(kind, ...)
  local failure = db.fails(kind, ...)
  assert.is_false(support.shows_secret(failure), failure.message)
  return failure
end

-- Document 1 is deleted and made again by the other tenant, at the same version.
local function change_hands(t)
  t:remove(1)
  t:put { _id = 1, tenant = "b", slug = "t", n = 0, version = 1, note = support.SECRET }
end

describe("a scope's field", function()
  it("is not changed by a PATCH", function()
    local t = support.open()
    for _, body in ipairs { '{"tenant":"other"}', '{"tenant":null}', '{"tenant":["a"]}' } do
      refused(t.mine:modify(1, function(doc)
        assert(occ.merge_patch(doc, occ.from_json(body, { plain = true })))
      end))
    end
    assert.same({ "a", 1 }, { t:stored(1).tenant, t:stored(1).version })
  end)

  for _, version_type in ipairs { "counter", "timestamp", "date" } do
    it("is not changed by an update, where the version is a " .. version_type, function()
      local t = db.open { collection = { version = { type = version_type } } }
      local mine = t.coll:scoped("tenant", "a")
      local version = assert(mine:insert { _id = 1, slug = "b" }).version
      assert(t.coll:insert { _id = 2, tenant = "b", note = support.SECRET })
      local before = support.snapshot(t)
      for _, update in ipairs {
        { ["$set"] = { tenant = "b" } },
        { ["$set"] = { ["tenant.x"] = "a" } },
        { ["$setOnInsert"] = { tenant = "b" } },
        { ["$unset"] = { tenant = true } },
        { ["$max"] = { tenant = "b" } },
        { ["$push"] = { tenant = "b" } },
        { ["$rename"] = { tenant = "was" } },
        { ["$rename"] = { slug = "tenant" } },
        { { ["$set"] = { tenant = "$slug" } } },
        { { ["$set"] = { n = 1 } }, { ["$unset"] = { "tenant" } } },
        { { ["$project"] = { slug = 1 } } },
        { { ["$project"] = { tenant = occ.decimal("0") } } },
        { { ["$replaceWith"] = { n = 1 } } },
        {
          {
            ["$replaceWith"] = {
              ["$mergeObjects"] = { "$$ROOT", { ["$literal"] = { tenant = "b" } } },
            },
          },
        },
      } do
        refused(mine:update(1, update))
        refused(mine:update(3, update, { create = {} }))
        refused(mine:update_if(1, version, update))
        refused(mine:update_first(occ.ALL, update))
        refused(mine:update_many(occ.ALL, update))
      end
      for _, update in ipairs {
        { ["$set"] = { tenant = "a", tenants = 1 } },
        { ["$rename"] = { tenants = "old.tenant" } },
        { { ["$set"] = { tenant = { ["$literal"] = "a" } } }, { ["$project"] = { tenant = 1 } } },
        { { ["$replaceWith"] = { tenant = "a", n = 1 } } },
        {
          { ["$replaceWith"] = { ["$mergeObjects"] = { "$$ROOT", { ["$literal"] = { n = 2 } } } } },
        },
      } do
        assert.equal("a", assert(mine:update(1, update)).tenant)
        assert.equal(1, mine:update_many(occ.ALL, update))
      end
      assert.equal(before, support.snapshot(t))
    end)
  end

  it("is not changed by a merged body that hides it under an empty name", function()
    local t = support.open()
    local function merge(body)
      local parts = { "$$ROOT", { ["$literal"] = occ.from_json(body, { plain = true }) } }
      return t.mine:update(1, { { ["$replaceWith"] = { ["$mergeObjects"] = parts } } })
    end
    refused(merge('{"tenant":"b","":{"tenant":"a"}}'))
    refused(t.mine:update(1, { { ["$set"] = { tenant = { [""] = "a" } } } }))
    assert.equal("a", assert(merge('{"":1}')).tenant)
  end)

  it("is given to what is created or replaced, and may not differ there", function()
    local t = support.open()
    support.index_slugs(t)
    local id = 2
    for name, create in pairs {
      modify = function(doc)
        return t.mine:modify(id, function() end, { create = doc })
      end,
      where = function(doc)
        return t.mine:modify(occ.where("slug", "w"), function() end, { create = doc })
      end,
      update = function(doc)
        return t.mine:update(id, INC, { create = doc, returning = "before" })
      end,
      acquire = function(doc)
        local lease, message, failure = t.mine:acquire(id, { create = doc })
        return lease and lease:release() and lease.doc, message, failure
      end,
      transact = function(doc)
        local docs, message, failure = t.client:transact(
          { { t.mine, id, create = doc } },
          function() end
        )
        return docs and docs[1], message, failure
      end,
      replace = function(doc)
        return t.mine:modify(1, function()
          return occ.replace(doc)
        end)
      end,
      replace_if = function(doc)
        local version, message, failure = t.mine:replace_if(1, t:stored(1).version, doc)
        return version and t:stored(1), message, failure
      end,
    } do
      id = id + 1
      local slug = name == "where" and "w" or name
      refused(create { slug = slug, tenant = "b" })
      assert.equal("a", assert(create { slug = slug }).tenant, name)
    end
    assert.equal(6, #t:all { tenant = "a" })
    refused(t.mine:modify(occ.where("tenant", "b", "slug", "s"), function() end, { create = {} }))
  end)

  it("counts towards the unique index that create needs", function()
    local t = support.open()
    local third, key = t.coll:scoped("tenant", "c"), occ.where("slug", "s")
    assert.matches(
      "tenant",
      db.fails("invalid", third:modify(key, increment, { create = { n = 0 } })).message
    )
    support.index_slugs(t)
    assert(third:modify(key, increment, { create = { n = 0 } }))
    assert.equal(2, assert(third:update(key, INC, { create = { n = 0 } })).n)
    db.fails("invalid", t.coll:modify(occ.where("slug", "new"), increment, { create = { n = 0 } }))
  end)
end)

describe("another tenant's document", function()
  it("makes a creator with its _id fail at once", function()
    local t, opts = support.open(), { create = { n = 0 } }
    local before = support.snapshot(t)
    discreet("exists", t.mine:modify(2, increment, opts))
    discreet("exists", t.mine:update(2, INC, opts))
    discreet("exists", t.mine:acquire(2, opts))
    discreet("exists", t.client:transact({ { t.mine, 2, create = { n = 0 } } }, increment))
    assert.same({ "exists" }, (many.kinds(t.mine:modify_many({ 2 }, increment, opts))))
    assert.equal(before, support.snapshot(t))
  end)

  it("is in no conflict, entity tag, replay or lease", function()
    local t = support.open()
    assert(t.theirs:update(2, INC, { once = "k", fingerprint = "x" }))
    local lease = assert(t.theirs:acquire(2, { name = support.SECRET }))
    discreet("not_found", t.mine:update_if(2, 99, INC))
    discreet("not_found", t.mine:modify(2, increment, { if_match = '"99"' }))
    discreet("not_found", t.mine:acquire(2, { hand_over = false }))
    for _, fingerprint in ipairs { "x", "y" } do
      discreet("not_found", t.mine:update(2, INC, { once = "k", fingerprint = fingerprint }))
      discreet("not_found", t.mine:modify(2, increment, { once = "k", fingerprint = fingerprint }))
    end
    assert.is_false(select(2, assert(t.mine:update(SLUG, INC, { once = "k" }))).replayed)
    assert(lease:release())
  end)

  it("is not in the server's text", function()
    local t = support.open()
    local number = { ["$expr"] = { ["$toInt"] = "$note" } }
    local failure = db.fails("server", t.coll:find(number))
    assert.is_true(support.shows_secret(failure))
    assert(t.coll:update(1, { ["$set"] = { note = "x" } }))
    failure = discreet(
      "server",
      t.mine:find({ ["$or"] = { number, { n = 9 } } }, { hint = { _id = 1 }, sort = { _id = -1 } })
    )
    assert.same({ 241 }, { failure.code, failure.detail })
    assert.no_matches("detail", failure.message)
    assert(t.coll:create_index({ note = 1 }, { unique = true }))
    failure = db.fails("duplicate_key", t.mine:insert { note = "x" })
    assert.same({ "note_1" }, { failure.index, failure.detail })
  end)

  it("may share a transaction, under its own scope and with the same key", function()
    local t = support.open()
    local docs = assert(t.client:transact({ { t.mine, SLUG }, { t.theirs, SLUG } }, increment))
    assert.same({ 1, 2 }, column(docs, "_id"))
    discreet("not_found", t.client:transact({ { t.mine, 1 }, { t.mine, 2 } }, increment))
    refused(t.client:transact({ { t.mine, 1 }, { t.theirs, 2 } }, function(mine, theirs)
      mine.tenant = theirs.tenant
    end))
  end)

  it("is out of the reach of further writes, also as an entry", function()
    local t = support.open()
    local function further(entry, write)
      return t.client:transact({ entry }, function(doc)
        increment(doc)
        return { write() }
      end, { timeout = 5 })
    end
    for _, entry in ipairs { { t.mine, 1 }, { t.theirs, 2 } } do
      discreet(
        "not_found",
        further(entry, function()
          return occ.update(t.mine, 2, INC)
        end)
      )
    end
    refused(further({ t.mine, 1 }, function()
      return occ.update(t.mine, 1, { ["$set"] = { tenant = "b" } })
    end))
    assert(further({ t.mine, 1 }, function()
      return occ.insert(t.mine, { _id = 3 })
    end))
    assert.same({ "a", "b", "a" }, column(t:all(), "tenant"))
    assert.equal(1, t:stored(2).version)
  end)

  it("gives no replay of a transaction to a tenant who names it", function()
    local t, bank = support.open(), db.open()
    local shared = t.client:collection(bank.name)
    bank:put { _id = 1, n = 0, version = 1 }
    assert(t.client:transact({ { shared, 1 }, { t.theirs, 2 } }, increment, { once = "k" }))
    discreet(
      "invalid",
      t.client:transact({ { shared, 1 }, { t.mine, 2 } }, increment, { once = "k" })
    )
  end)
end)

describe("a table that was read through a scope", function()
  local SAVES = {
    ["its scope"] = function(t, doc)
      return t.mine:save(doc, { merge = { n = "sum" } })
    end,
    ["the whole collection"] = function(t, doc)
      return t.coll:save(doc, { merge = { n = "sum" } })
    end,
    ["a scope on another field"] = function(t, doc)
      return t.coll:scoped("n", 0):save(doc)
    end,
    save_atomically = function(t, doc)
      return t.client:save_atomically { doc }
    end,
  }

  for name, save in pairs(SAVES) do
    it("stays in it when it is saved through " .. name .. ", packed or not", function()
      for _, packs in ipairs { false, true } do
        local t = support.open()
        local function edited(field, value)
          local doc = assert(t.mine:get(1))
          doc[field] = value
          return packs and assert(occ.unpack(assert(occ.pack(doc)))) or doc
        end
        refused(save(t, edited("tenant", "b")))
        refused(save(t, edited("tenant", nil)))
        local stale = edited("title", "x")
        assert(save(t, edited("title", "y")))
        change_hands(t)
        local before = support.snapshot(t)
        discreet("not_found", save(t, stale))
        discreet("not_found", t.coll:refresh(stale))
        assert.is_false(support.shows_secret(stale))
        assert.equal(before, support.snapshot(t))
      end
    end)
  end

  it("is not written to a document that has left it under the same version", function()
    local t = support.open { collection = { guard = "version" } }
    local doc, unedited = assert(t.mine:get(1)), assert(t.mine:get(1))
    change_hands(t)
    discreet("not_found", t.mine:modify(1, increment, { from = doc }))
    increment(doc)
    assert.same({ "not_found", "not_found" }, (many.kinds(t.mine:save_many { doc, unedited })))
    assert.equal(0, t:stored(1).n)
  end)

  it("loses its lease, and frees its document, when that is moved out", function()
    local t, options, events = support.open(), leases.watched()
    assert(t.mine:acquire(3, { create = {} })) -- It keeps the holder alive.
    local lease = assert(t.mine:acquire(1, options))
    assert(t:rival():update(1, { ["$set"] = { tenant = "b", note = support.SECRET } }))
    lease.doc.n = 5
    assert.is_nil((lease:save()))
    assert.same({ "lost" }, events)
    assert.is_false(lease:is_held() or support.shows_secret(lease.doc))
    assert.equal(0, assert(t.theirs:acquire(1, { timeout = 5 })).doc.n)
  end)

  it("stays in it under a lease", function()
    local t = support.open()
    local lease = assert(t.mine:acquire(1, { save_every = false }))
    lease.doc.tenant = "b"
    refused(lease:save())
    refused(t.coll:save(lease.doc))
    lease.doc.tenant, lease.doc.n = "a", 5
    refused(t.client:transact({ lease }, function(doc)
      doc.tenant = "b"
    end))
    assert(lease:release())
    assert.same({ "a", 5 }, { t:stored(1).tenant, t:stored(1).n })
  end)
end)
