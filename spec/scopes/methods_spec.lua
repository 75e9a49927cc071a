-- Every public method of a collection, through a scope. A new method needs a case here.
local db = require "spec.support.db"
local leases = require "spec.leases.support"
local many = require "spec.many.support"
local occ = require "mongo_occ"
local support = require "spec.scopes.support"

local column, increment, kinds = many.column, many.increment, many.kinds

local INC, SLUG = { ["$inc"] = { n = 1 } }, occ.where("slug", "s")

local function missing(...)
  assert.is_false(support.shows_secret(db.fails("not_found", ...)))
end

-- For a method that takes a key and then these arguments. Only document 1 is the scope's.
local function by_key(name, a, b)
  return function(t)
    missing(t.mine[name](t.mine, 2, a, b))
    missing(t.mine[name](t.mine, occ.where("_id", 2, "tenant", "b"), a, b))
    missing(t.mine[name](t.mine, occ.where("tenant", "b"), a, b))
    assert.is_false(support.shows_secret { assert(t.mine[name](t.mine, SLUG, a, b)) })
  end
end

-- For a method that takes a held table, or a list of them.
local function by_table(name, is_list)
  return function(t)
    local function call(doc)
      doc.n = 5
      return t.mine[name](t.mine, is_list and { doc } or doc)
    end
    local theirs = assert(t.theirs:get(2))
    for _, doc in ipairs { theirs, assert(t.coll:get(2)), assert(occ.unpack(occ.pack(theirs))) } do
      assert.error_matches(function()
        call(doc)
      end, "another scope")
    end
    assert.is_nil((select(3, call(t.mine:get(1)))))
  end
end

local CASES = {
  get = by_key("get"),
  update = by_key("update", INC),
  delete = by_key("delete"),
  modify = by_key("modify", increment),
  update_if = by_key("update_if", 1, INC),
  replace_if = by_key("replace_if", 1, { n = 5 }),
  delete_if = by_key("delete_if", 1),
  find_and_modify_if = by_key("find_and_modify_if", 1, INC),
  save = by_table("save"),
  save_many = by_table("save_many", true),
  changes = by_table("changes"),
  refresh = by_table("refresh"),
  holder = by_table("holder"),
  etag = by_table("etag"),
}

function CASES.scoped(t)
  missing(t.mine:scoped("tenant", "b"):get(2))
  missing(t.mine:scoped("slug", "s"):get(2))
  assert.equal(1, t.mine:scoped("slug", "s"):get(1)._id)
end

function CASES.get_many(t)
  for _, opts in ipairs { {}, { fields = { "n" } }, { fields = { tenant = 0 } } } do
    assert.same({ 1, false, 1 }, column(assert(t.mine:get_many({ 1, 2, SLUG }, opts)), "_id"))
  end
end

function CASES.find(t)
  assert.same({ 1 }, column(assert(t.mine:find()), "_id"))
  assert.same({ 1 }, column(assert(t.mine:find { ["$or"] = { { _id = 1 }, { _id = 2 } } }), "_id"))
  assert.same({}, assert(t.mine:find { tenant = "b" }))
end

function CASES.scan(t)
  for _, opts in ipairs { {}, { collation = { locale = "en", strength = 2 } } } do
    local ids = {}
    for doc in t.mine:scan({ slug = "s" }, opts) do
      ids[#ids + 1] = doc._id
    end
    assert.same({ 1 }, ids)
  end
end

function CASES.count(t)
  assert.same({ 1, 0 }, { t.mine:count(), t.mine:count { _id = 2 } })
end

function CASES.distinct(t)
  assert.same({ "a" }, t.mine:distinct("tenant"))
end

function CASES.aggregate(t)
  assert.same({ 1 }, column(assert(t.mine:aggregate {}), "_id"))
  assert.same({ { n = 1 } }, t.mine:aggregate { { ["$count"] = "n" } })
end

function CASES.insert(t)
  assert.equal("a", assert(t.mine:insert { _id = 3 }).tenant)
  db.fails("invalid", t.mine:insert { _id = 4, tenant = "b" })
  assert.is_false(support.shows_secret(db.fails("exists", t.mine:insert { _id = 2 })))
  assert.same({ "a", "b", "a" }, column(t:all(), "tenant"))
end

function CASES.insert_many(t)
  local docs = { { _id = 3 }, { _id = 4, tenant = "b" }, { _id = 2 } }
  assert.same({ false, "invalid", "exists" }, (kinds(t.mine:insert_many(docs))))
  assert.same({ "a", "b", "a" }, column(t:all(), "tenant"))
end

function CASES.update_first(t)
  missing(t.mine:update_first({ _id = 2 }, INC))
  assert.equal(1, assert(t.mine:update_first(occ.ALL, INC, { sort = { _id = -1 } }))._id)
end

function CASES.update_many(t)
  assert.equal(1, t.mine:update_many(occ.ALL, INC))
  assert.error_matches(function()
    t.mine:update_many({}, INC)
  end, "the filter is empty")
end

function CASES.delete_many(t)
  assert.equal(1, t.mine:delete_many(occ.ALL))
end

function CASES.modify_many(t)
  assert.same({ false, "not_found" }, (kinds(t.mine:modify_many({ 1, 2 }, increment))))
end

function CASES.create_index(t)
  assert.error_matches(function()
    t.mine:create_index({ at = 1 }, { expireAfterSeconds = 0 })
  end, "every tenant")
  assert.equal(1, #t:command("listIndexes", t.name).cursor.firstBatch)
end

function CASES.acquire(t)
  missing(t.mine:acquire(2))
  local lease = assert(t.mine:acquire(SLUG))
  assert.equal(1, lease.doc._id)
  assert(lease:release())
end

function CASES.unsaved(t)
  local options, events = leases.watched { save_every = 0.01, create = {} }
  local doc = assert(t.theirs:acquire(3, options)).doc
  doc.tenant, doc.kept = "a", support.SECRET
  leases.maintain_until(t.client, "the lease's end", function()
    return events[3]
  end)
  assert.equal(1, #assert(t.theirs:unsaved(3)))
  assert.same({}, (t.mine:unsaved(3)))
  t:remove(3)
  assert(t.mine:insert { _id = 3, slug = "mine" })
  assert.same({}, (t.mine:unsaved(occ.where("slug", "mine"))))
end

function CASES.wait(t)
  missing(t.mine:wait(2, 99))
  db.fails("unchanged", t.mine:wait(2, false, { timeout = 0.05 }))
  assert.equal(1, assert(t.mine:wait(SLUG, 99))._id)
end

function CASES.watch(t)
  local stream = assert(t.mine:watch { documents = true })
  assert(t.theirs:insert { _id = 3 })
  assert(t.mine:update(1, INC))
  assert.equal(1, assert(stream:next()).id)
  stream:close()
end

describe("through a scope", function()
  local methods, idle = {}, assert(occ.connect("mongodb://127.0.0.1/unused"))
  for name in pairs(getmetatable(idle:collection("unused"))) do
    methods[#methods + 1] = not name:find("^__") and name or nil
  end
  table.sort(methods)
  idle:close()

  for _, name in ipairs(methods) do
    it(name .. " keeps to the scope's documents", function()
      assert(CASES[name], "this method has no case; show that it keeps to its scope")
      local t = support.open()
      local before = support.snapshot(t)
      CASES[name](t)
      assert.equal(before, support.snapshot(t))
    end)
  end
end)
