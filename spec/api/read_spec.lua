local db = require "spec.support.db"
local occ = require "mongo_occ"

local function ids(docs)
  local list = {}
  for i, doc in ipairs(docs) do
    list[i] = doc._id
  end
  return list
end

local function drain(iterator)
  local docs = {}
  for doc in iterator do
    docs[#docs + 1] = doc
  end
  return docs
end

local function fill(t, count, make)
  local docs = {}
  for i = 1, count do
    docs[i] = make(i)
  end
  t:command("insert", t.name, "documents", docs)
end

describe("get", function()
  it("finds a document by _id or by unique fields", function()
    local t = db.open()
    t:put { _id = 1, profile = { name = "ada" }, realm = 2, version = 1 }
    assert.equal(2, t.coll:get(1).realm)
    assert.equal(1, t.coll:get(occ.where("profile.name", "ada", "realm", 2))._id)
  end)

  it("names the collection and the key of a missing document", function()
    local t = db.open()
    local failure = db.fails("not_found", t.coll:get("a\nb"))
    assert.equal("a\nb", failure.key)
    assert.equal(t.name .. ' "a\\010b": no such document', failure.message)
  end)

  it("takes a key from a request as a value, never as an operator", function()
    local t = db.open()
    t:put { _id = "ada", name = "ada", version = 1 }
    local hostile = { ["$ne"] = occ.null }
    db.fails("not_found", t.coll:get(hostile))
    db.fails("not_found", t.coll:get(occ.where("token", occ.null)))
    assert.same({ false, false }, t.coll:get_many { occ.where("token", occ.null), 2 })
    db.fails("not_found", t.coll:get(occ.where("name", hostile)))
    db.fails("not_found", t.coll:get(occ.where("name", occ.regex(".*"))))
    db.fails("not_found", t.coll:update_if(hostile, 1, { ["$set"] = { n = 1 } }))
    db.fails("not_found", t.coll:delete_if(hostile, 1))
    db.fails("not_found", t.coll:modify(hostile, error))
    db.fails("invalid", t.coll:get(occ.where("$where", "true")))
    assert.equal(1, t:stored("ada").version)
  end)

  it("calls a key that cannot be stored invalid", function()
    local t = db.open()
    for _, key in ipairs { "\255", { 1, 2 }, occ.regex("a"), print } do
      db.fails("invalid", t.coll:get(key))
    end
    db.fails("invalid", t.coll:get(occ.parse("object_id", "from a URL")))
  end)

  it("refuses to choose between two documents with one where key", function()
    local t = db.open()
    t:put({ _id = 1, name = "x" }, { _id = 2, name = "x" })
    assert.matches("unique", db.fails("invalid", t.coll:get(occ.where("name", "x"))).message)
  end)
end)

describe("find", function()
  it("filters, sorts, skips and limits, and returns documents that can be saved", function()
    local t = db.open()
    fill(t, 300, function(i)
      return { _id = i, odd = i % 2, version = 1 }
    end)
    assert.equal(300, #t.coll:find {})
    local opts = { sort = occ.ordered("odd", 1, "_id", -1), skip = 1, limit = 2 }
    local docs = assert(t.coll:find({ _id = { ["$lt"] = 9 } }, opts))
    assert.same({ 6, 4 }, ids(docs))
    docs[1].seen = true
    assert(t.coll:save(docs[1]))
    assert.is_true(t:stored(6).seen)
  end)

  it("refuses a sort by what is no path, as a query string may name", function()
    local coll = db.open().coll
    assert(coll:insert { n = 1 })
    for _, path in ipairs { "", "$n", "n.", "a..b" } do
      local opts = { sort = { [path] = 1 } }
      assert.matches("not a field's path", db.fails("invalid", coll:find({}, opts)).message)
      db.fails("invalid", coll:update_first(occ.ALL, { ["$inc"] = { n = 1 } }, opts))
    end
    assert.equal(1, #coll:find({}, { sort = { ["$natural"] = -1 } }))
  end)

  it("says which part of a search the server cannot use", function()
    local coll = db.open().coll
    assert(coll:insert { n = 1 })
    local function says(words, ...)
      assert.matches(words, db.fails("server", coll:find(...)).message, 1, true)
    end
    for _, name in ipairs { "$in", "$nin", "$all" } do
      says(name .. " needs an array", { n = { [name] = "1" } })
    end
    says("1 or -1", {}, { sort = { n = "asc" } })
    says("1 or -1", {}, { sort = { n = 0 } })
  end)

  it("refuses a sort whose order Lua would choose", function()
    local failure = db.fails("invalid", db.open().coll:find({}, { sort = { a = 1, b = 1 } }))
    assert.matches("occ.ordered", failure.message)
  end)

  it("passes on the server's refusal", function()
    local t = db.open()
    assert.equal(2, db.fails("server", t.coll:find { a = { ["$nope"] = 1 } }).code)
  end)
end)

describe("scan", function()
  it("crosses pages and _id types in order, and resumes", function()
    local t = db.open()
    fill(t, 1000, function(i)
      return { _id = i }
    end)
    local object_id = occ.object_id()
    t:put(
      { _id = "$a" },
      { _id = { b = 1 } },
      { _id = object_id },
      { _id = true },
      { _id = occ.null }
    )
    local found = ids(drain(t.coll:scan()))
    assert.equal(1005, #found)
    assert.same({ occ.null, 1, 1000, "$a" }, { found[1], found[2], found[1001], found[1002] })
    assert.same({ { b = 1 }, object_id, true }, ids(drain(t.coll:scan({}, { after = "$a" }))))
    assert.same({ 999, 1000 }, ids(drain(t.coll:scan({ _id = { ["$gt"] = 0 } }, { after = 998 }))))
  end)

  it("goes on after a page that was cut by size", function()
    local t = db.open()
    for i = 1, 5 do
      t:put { _id = i, text = ("x"):rep(5 * 1024 * 1024) }
    end
    assert.same({ 1, 2, 3, 4, 5 }, ids(drain(t.coll:scan())))
  end)

  it("raises instead of ending early", function()
    local t = db.open()
    t:put { _id = 1 }
    local next_document = t.coll:scan()
    assert.equal(1, next_document()._id)
    t:fail_command { failCommands = { "find" }, errorCode = 13 }
    local ok, message = pcall(next_document)
    assert.is_false(ok)
    assert.matches(t.name, message)
  end)
end)

describe("create_index", function()
  it("returns the index's name", function()
    local t = db.open()
    assert.equal("b_1_a_-1", t.coll:create_index(occ.ordered("b", 1, "a", -1)))
    assert.equal("mail", t.coll:create_index({ email = 1 }, { name = "mail", unique = true }))
    local listed = t:command("listIndexes", t.name).cursor.firstBatch
    assert.equal(occ.encode(occ.ordered("b", 1, "a", -1)), occ.encode(listed[2].key))
    assert.is_true(listed[3].unique)
  end)

  it("refuses keys whose order Lua would choose", function()
    local failure = db.fails("invalid", db.open().coll:create_index { a = 1, b = 1 })
    assert.matches("occ.ordered", failure.message)
  end)

  it("reports documents that already break a unique index", function()
    local t = db.open()
    t:put({ _id = 1, a = 1 }, { _id = 2, a = 1 })
    db.fails("duplicate_key", t.coll:create_index({ a = 1 }, { unique = true }))
  end)
end)
