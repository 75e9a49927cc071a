-- Input that is small in Lua, and would be gigabytes if the library unfolded all of it.
local db = require "spec.support.db"
local process = require "spec.support.process"
local support = require "spec.many.support"

local PRELUDE = [[
  local occ = require "mongo_occ"
  local uri, name = ...
  local client = assert(occ.connect(uri, { timeout = 120 }))
  local coll = client:collection(name)
  local MEBIBYTE = ("x"):rep(2 ^ 20)
  local function list(count, item)
    local items = {}
    for i = 1, count do items[i] = item == nil and i or item end
    return items
  end
  local function grow(...)
    for _, doc in ipairs { ... } do
      if type(doc) == "table" then doc.text = MEBIBYTE end
    end
  end
  local function refused(words, _, message, failure)
    assert(failure and failure.kind == "invalid" and message:find(words), message or words)
    collectgarbage()
  end
]]

-- A cap on the data segment, since threads reserve far more address space than they use.
local function run_capped(t, source)
  local command = { "prlimit", "--data=" .. 1536 * 1024 * 1024, os.getenv("OCC_LUA"), "-" }
  command[5], command[6] = t.uri, t.name
  process.run(command, { stdin = PRELUDE .. source })
end

support.on_one_runtime(describe, "within 1.5 GiB of memory #memory_cap", function()
  it("a batch that would read too much is refused", function()
    local t = db.open()
    t:put { _id = 1, text = ("x"):rep(2 ^ 20) }
    run_capped(
      t,
      [[
        refused("256 MiB; split", coll:get_many(list(2000, 1)))
        refused("256 MiB; split", coll:get_many(list(4000, MEBIBYTE)))
        refused("500,000 documents", coll:get_many(list(500001, 1)))
      ]]
    )
  end)

  it("a batch that would write too much is refused, and writes nothing", function()
    local t = db.open()
    support.seed(t, 3000)
    run_capped(
      t,
      [[
        local unpack, entries, doubling = table.unpack or unpack, {}, { MEBIBYTE }
        for i = 1, 3000 do entries[i] = { coll, i } end
        for _ = 1, 40 do doubling = { doubling, doubling } end
        local late = list(7000, { text = MEBIBYTE })
        for i = 1, 3000 do late[i] = {} end
        refused("256 MiB", coll:insert_many(late))
        refused("256 MiB", coll:insert_many(list(4000, { value = doubling })))
        refused("500,000", coll:insert_many(list(500001, {})))
        refused("256 MiB", coll:modify_many(list(3000), grow))
        refused("256 MiB", coll:modify_many(list(3000), error, { create = { text = MEBIBYTE } }))
        refused("256 MiB", client:transact(entries, grow))
        local unversioned = client:collection(name, { version = { field = "other" } })
        local each_alone = { other = { ["$exists"] = false } }
        refused("256 MiB", unversioned:update_many(each_alone, { ["$set"] = { text = MEBIBYTE } }))
        local docs = assert(coll:get_many(list(3000)))
        grow(unpack(docs))
        refused("256 MiB", client:save_atomically(docs))
      ]]
    )
    assert.equal(3000, t.coll:count {})
    assert.equal(3000, t.coll:count { version = 1, text = { ["$exists"] = false } })
  end)

  it("save_many stops at the tables that have grown by too much", function()
    local t = db.open()
    support.seed(t, 3000)
    run_capped(
      t,
      [[
        local docs = assert(coll:get_many(list(3000)))
        for _, doc in ipairs(docs) do grow(doc) end
        client:close() -- So that the server is spared the rest.
        local _, _, failure = coll:save_many(docs)
        assert(failure.items[200].kind == "closed")
        assert(failure.items[300].kind == "invalid" and failure.items[300].message:find("256 MiB"))
      ]]
    )
  end)

  it("the changes under a long key are named by that key", function()
    run_capped(
      db.open(),
      [[
        local map = {}
        for i = 1, 5000 do map["k" .. i] = 0 end
        local mine = assert(coll:insert { _id = 1, a = { [MEBIBYTE] = map }, b = { c = 0 } })
        local theirs = assert(coll:get(1))
        for key in pairs(map) do mine.a[MEBIBYTE][key], theirs.a[MEBIBYTE][key] = 1, 2 end
        mine.b.c = 1
        local paths = assert(coll:changes(mine))
        assert(#paths == 2 and paths[1] == "a." .. MEBIBYTE and paths[2] == "b.c")
        assert(coll:save(theirs))
        local _, _, failure = coll:refresh(mine)
        assert(#failure.paths == 1 and failure.paths[1] == paths[1])
      ]]
    )
  end)

  it("a list whose JSON would be six times its size is refused", function()
    run_capped(
      db.open(),
      [[refused("256 MiB", occ.to_json(list(200, { text = ("\1"):rep(2 ^ 20) })))]]
    )
  end)

  it("a path with more parts than a document has levels is refused", function()
    run_capped(
      db.open(),
      [[
        local path = ("a."):rep(200000) .. "a"
        refused("parts", coll:get(1, { fields = { path } }))
        refused("parts", coll:modify(occ.where(path, 1), error, { create = {} }))
      ]]
    )
  end)
end)

describe("a save that changes thousands of top-level fields", function()
  -- The server's time for $set grows with the paths times the fields.
  it("sends the document whole", function()
    local t = db.open { proxy = true }
    local doc = assert(t.coll:insert { _id = 1, kept = ("x"):rep(2 ^ 20) })
    local function size_of_save(count)
      for i = 1, count do
        doc["k" .. i] = count
      end
      t.proxy:take_commands()
      assert(t.coll:save(doc))
      return t.proxy:take_commands()[1].size
    end
    assert.is_true(size_of_save(100) < 2 ^ 20)
    assert.is_true(size_of_save(6000) > 2 ^ 20)
    assert.equal(6000, t:stored(1).k6000)
  end)
end)

describe("a batch of documents that differ much in size", function()
  it("reads the large ones again, and whole", function()
    local t = db.open()
    local text = ("x"):rep(2 ^ 20)
    local ids = support.seed(t, 1000, function(i)
      return { _id = i, text = i % 400 == 0 and text or "" }
    end)
    local docs = assert(t.coll:get_many(ids))
    assert.same(ids, support.column(docs, "_id"))
    assert.is_true(docs[400].text == text and docs[800].text == text)
  end)

  it("takes as many replies as they need", function()
    local t = db.open { proxy = true }
    local text = ("x"):rep(6 * 2 ^ 20)
    for id = 1, 3 do
      t:put { _id = id, text = text }
    end
    assert.same({ 3, 2, 1 }, support.column(assert(t.coll:get_many { 3, 2, 1 }), "_id"))
    assert.same({ "find", "find" }, t.proxy:take_names())
  end)
end)
