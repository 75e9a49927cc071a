-- Calls that refuse instead of guessing, and what their messages say and leave out.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local servers = require "spec.support.servers"

local SECRET = "hunter2"
local ADD = { ["$inc"] = { n = 1 } }

local function increment(doc)
  doc.n = doc.n + 1
end

-- Each takes a collection and a key, and is meant for a document at version 1.
local WRITES = {
  update = function(coll, key)
    return coll:update(key, ADD)
  end,
  ["update with a pipeline"] = function(coll, key)
    return coll:update(key, { { ["$set"] = { n = 1 } } })
  end,
  delete = function(coll, key)
    return coll:delete(key)
  end,
  update_if = function(coll, key)
    return coll:update_if(key, 1, ADD)
  end,
  replace_if = function(coll, key)
    return coll:replace_if(key, 1, { name = "x", n = 1 })
  end,
  delete_if = function(coll, key)
    return coll:delete_if(key, 1)
  end,
  find_and_modify_if = function(coll, key)
    return coll:find_and_modify_if(key, 1, ADD)
  end,
  modify = function(coll, key)
    return coll:modify(key, increment)
  end,
  transact = function(coll, key)
    return coll.client:transact({ { coll, key } }, increment)
  end,
  acquire = function(coll, key)
    return coll:acquire(key)
  end,
}

describe("a write by a where key", function()
  it("is invalid if two documents match, and writes nothing", function()
    local t = db.open()
    t:put({ _id = 1, name = "x", n = 0, version = 1 }, { _id = 2, name = "x", n = 0, version = 2 })
    local before = t:all()
    for name, write in pairs(WRITES) do
      local failure = db.fails("invalid", write(t.coll, occ.where("name", "x")))
      assert.matches("several documents", failure.message, 1, true, name)
      assert.same(before, t:all(), name)
    end
  end)

  it("is invalid if its collation makes two ids equal", function()
    local t = db.open { collection = { collation = { locale = "en", strength = 2 } } }
    t:put({ _id = "a", realm = 1 }, { _id = "A", realm = 1 })
    db.fails("invalid", t.coll:delete(occ.where("_id", "a", "realm", 1)))
    assert.equal(2, #t:all())
  end)

  -- Runs `meanwhile` once, between the call's read and its write.
  local function after_the_read(meanwhile)
    local read = require "mongo_occ.store.read"
    local one = read.one
    finally(function()
      read.one = one
    end)
    read.one = function(...)
      read.one = one
      local stored, problem = one(...)
      meanwhile()
      return stored, problem
    end
  end

  for _, name in ipairs { "update", "delete", "update_if", "replace_if", "delete_if" } do
    it(
      ("goes to the document that %s found, though a second match appears"):format(name),
      function()
        local t = db.open()
        t:put(
          { _id = 1, name = "y", n = 0, version = 1 },
          { _id = 2, name = "x", n = 0, version = 1 }
        )
        after_the_read(function()
          t:update(1, { ["$set"] = { name = "x" } })
        end)
        assert(WRITES[name](t.coll, occ.where("name", "x")))
        assert.same({ _id = 1, name = "x", n = 0, version = 1 }, t:stored(1))
        assert.equal(0, #t:all { _id = 2, n = 0 })
      end
    )
  end

  for _, name in ipairs { "update", "delete" } do
    it(("follows a key that moves to another document, in %s"):format(name), function()
      local t = db.open()
      t:put(
        { _id = 1, name = "y", n = 0, version = 1 },
        { _id = 2, name = "x", n = 0, version = 1 }
      )
      after_the_read(function()
        t:update(2, { ["$set"] = { name = "z" } })
        t:update(1, { ["$set"] = { name = "x" } })
      end)
      assert(WRITES[name](t.coll, occ.where("name", "x")))
      assert.same({ { _id = 2, name = "z", n = 0, version = 1 } }, t:all { n = 0 })
    end)
  end
end)

describe("a constructor that is given bad input", function()
  it("raises, so no condition is dropped and no value erased", function()
    local t = db.open()
    t:put { _id = 1, open = true, at = occ.date_ms(5), pdf = occ.binary("x"), version = 1 }
    local before = t:all()
    assert.error_matches(function()
      t.coll:delete_many { owner = occ.object_id("junk"), open = true }
    end, "occ.parse")
    for field, input in pairs { at = "31/12/2024", pdf = ("x"):rep(17 * 1024 * 1024) } do
      assert.error_matches(function()
        t.coll:modify(1, function(doc)
          doc[field] = occ[doc[field].type](input)
        end)
      end, "occ.parse")
    end
    assert.same(before, t:all())
  end)
end)

describe("a key that finds nothing", function()
  it("gets the same hint from every call", function()
    local t = db.open()
    for hint, id in pairs {
      ["occ.object_id(text)"] = occ.object_id(),
      ["occ.uuid(text)"] = occ.uuid(),
      ["tonumber(text)"] = 7,
    } do
      t:put { _id = id, n = 0, version = 1 }
      for name, call in pairs(WRITES) do
        assert.matches(
          hint,
          db.fails("not_found", call(t.coll, tostring(id))).message,
          1,
          true,
          name
        )
      end
    end
  end)
end)

describe("an If-Match that fails", function()
  it("says so if none of its tags can be the library's", function()
    local t = db.open()
    t:put { _id = 1, n = 0, version = 7 }
    local function message(header)
      return db.fails("conflict", t.coll:modify(1, increment, { if_match = header })).message
    end
    assert.matches("not one of this library's", message('"7-gzip"'))
    assert.matches("not one of this library's", message('W/"7-br", "abc"'))
    assert.matches("differs", message('"6"'))
    assert.matches("differs", message('"6-gzip", W/"none"'))
  end)
end)

describe("a message", function()
  local function hides(kind, says, ...)
    local failure = db.fails(kind, ...)
    assert.matches(says, failure.message, 1, true)
    assert.not_matches(SECRET, failure.message)
    return failure
  end

  local function details(...)
    local failure = hides(...)
    assert.matches(SECRET, failure.detail)
    return failure
  end

  it("has the paths of a where key, but not its values", function()
    local heard = {}
    local function on_call(event)
      heard[#heard + 1] = tostring(event.key) .. tostring(event.failure)
    end
    local coll = db.open({ client = { on_call = on_call } }).coll
    local key = occ.where("token", SECRET, "at", { SECRET })
    for _, call in pairs(WRITES) do
      hides("not_found", 'where "at", "token": no such', call(coll, key))
    end
    hides("partial", '"token"', coll:modify_many({ key }, increment))
    assert.matches("token", table.concat(heard))
    assert.not_matches(SECRET, table.concat(heard))
  end)

  it("leaves the values that the server quotes to failure.detail", function()
    local t = db.open()
    local name = SECRET .. " collation: {"
    assert(t.coll:create_index({ name = 1 }, { unique = true }))
    t:put({ _id = 1, name = name, version = 1 }, { _id = 2, name = "b", version = 1 })
    local failure = details("duplicate_key", "index name_1 ", t.coll:insert { name = name })
    assert.equal("name_1", failure.index)
    details("server", "not a document", t.coll:update(1, { ["$set"] = { ["name.a"] = 1 } }))
    details("server", "wrong type", t.coll:update(1, { ["$inc"] = { n = SECRET } }))
    details("unknown", "duplicate", t.coll:update_many(occ.ALL, { ["$set"] = { name = name } }))
    local convert = { { ["$set"] = { n = { ["$toInt"] = "$name" } } } }
    details("server", "converted", t.coll:aggregate(convert))
    hides("invalid", '"_id"', t.coll:replace_if(occ.where("name", "b"), 1, { _id = SECRET }))
    hides("partial", "name_1", t.coll:insert_many { { name = name } })
    hides("server", "unknown operator: $nope", t.coll:find { a = { ["$nope"] = SECRET } })
    local _, raised = pcall(t.coll:scan { ["$expr"] = { ["$toInt"] = "$name" } })
    assert.matches("converted", raised)
    assert.not_matches(SECRET, raised)
  end)

  it("does not quote the write of a user who may only read", function()
    local server = servers.secured()
    local admin = db.connect(server:uri("test"))
    assert(admin:collection("users"):insert { _id = 1 })
    local user = occ.ordered("createUser", "reader", "pwd", "reads", "roles", { "read" })
    assert(admin:command(user))
    local uri = server:uri("test", { user = "reader", password = "reads", authSource = "test" })
    local failure = details(
      "server",
      "not authorized to run update on test",
      db.connect(uri):collection("users"):modify(1, function(doc)
        doc.password = SECRET
      end)
    )
    assert.equal(13, failure.code)
  end)
end)

describe("a newcomer's slip", function()
  it("in a report has its cause in the message", function()
    local coll = db.open().coll
    assert(coll:insert { name = SECRET })
    local function group(id, n)
      return { ["$group"] = { _id = id, n = n } }
    end
    for _, case in ipairs {
      { "occ.null", group(nil, { ["$sum"] = 1 }) },
      { "unknown group operator '$summ'", group(1, { ["$summ"] = 1 }) },
      { "needs an accumulator", group(1, "$name") },
      { "Unrecognized expression '$yeer'", group { ["$yeer"] = "$at" } },
      { "not a date", group { ["$year"] = "$name" } },
      { "$ifNull", group { ["$size"] = "$tags" } },
      { "does not know", { ["$project"] = { n = { ["$yeer"] = "$at" } } } },
      { "a table of its own", { ["$skip"] = 1, ["$limit"] = 1 } },
    } do
      local message = db.fails("server", coll:aggregate { case[2] }).message
      assert.matches(case[1], message, 1, true)
      assert.not_matches(SECRET, message)
    end
  end)

  it("raises with the way on", function()
    local coll = db.open().coll
    local price = assert(coll:insert { price = occ.decimal("1.50") }).price
    for advice, slip in pairs {
      ["has named keys; put it in a list"] = function()
        return coll:aggregate { ["$count"] = "n" }
      end,
      ['"upsert"; a call that can make its document takes create'] = function()
        return coll:update(1, ADD, { upsert = true })
      end,
      ["let the server compute, as with $inc"] = function()
        return price + 1
      end,
      ["a decimal has no arithmetic or order"] = function()
        return price < price
      end,
    } do
      assert.matches(advice, select(2, pcall(slip)), 1, true)
    end
  end)
end)
