-- A counter's first value, in a collection with no options.
local db = require "spec.support.db"
local occ = require "mongo_occ"

local ADD = { ["$inc"] = { gold = 1 } }
local ADD_BY_PIPELINE = { { ["$set"] = { gold = { ["$add"] = { "$gold", 1 } } } } }
local CREATE = { create = { gold = 0 } }

local function add(doc)
  doc.gold = doc.gold + 1
end

local function open(collection)
  return db.open { random_start = true, collection = collection }
end

local function assert_random(versions)
  local seen = {}
  for name, version in pairs(versions) do
    assert.is_true(version >= 1e13 and version <= 9e13, name .. " gave " .. tostring(version))
    assert.is_nil(seen[version], name)
    seen[version] = true
  end
end

local function lease(coll, id, opts)
  return assert(coll:acquire(id, opts)):release()
end

-- stylua: ignore
local MAKERS = {
  insert = function(t, id) return t.coll:insert { _id = id } end,
  insert_many = function(t, id) return t.coll:insert_many { { _id = id } } end,
  modify = function(t, id) return t.coll:modify(id, add, CREATE) end,
  modify_many = function(t, id) return t.coll:modify_many({ id }, add, CREATE) end,
  update = function(t, id) return t.coll:update(id, ADD, CREATE) end,
  pipeline = function(t, id) return t.coll:update(id, ADD_BY_PIPELINE, CREATE) end,
  transact = function(t, id)
    return t.client:transact({ { t.coll, id, create = { gold = 0 } } }, add)
  end,
  acquire = function(t, id) return lease(t.coll, id, CREATE) end,
}

local function edited(t, id)
  local doc = assert(t.coll:get(id))
  add(doc)
  return doc
end

-- stylua: ignore
local FIRST_WRITES = {
  modify = function(t, id) return t.coll:modify(id, add) end,
  modify_many = function(t, id) return t.coll:modify_many({ id }, add) end,
  save = function(t, id) return t.coll:save(edited(t, id)) end,
  save_many = function(t, id) return t.coll:save_many { edited(t, id) } end,
  save_atomically = function(t, id) return t.client:save_atomically { edited(t, id) } end,
  transact = function(t, id) return t.client:transact({ { t.coll, id } }, add) end,
  update = function(t, id) return t.coll:update(id, ADD) end,
  pipeline = function(t, id) return t.coll:update(id, ADD_BY_PIPELINE) end,
  update_first = function(t, id)
    return t.coll:update_first({ _id = id }, ADD, { sort = { gold = 1 } })
  end,
  update_many = function(t, id) return t.coll:update_many({ _id = id }, ADD) end,
  pipeline_for_many = function(t, id) return t.coll:update_many({ _id = id }, ADD_BY_PIPELINE) end,
  update_if = function(t, id) return t.coll:update_if(id, occ.UNVERSIONED, ADD) end,
  replace_if = function(t, id) return t.coll:replace_if(id, occ.UNVERSIONED, { gold = 1 }) end,
  acquire = function(t, id) return lease(t.coll, id) end,
}

describe("a counter", function()
  it("starts at a random number of 14 digits, however its document is made", function()
    local t, versions = open(), {}
    for name, make in pairs(MAKERS) do
      assert(make(t, name))
      versions[name] = t:stored(name).version
    end
    assert_random(versions)
  end)

  it("starts there at any first write to a document with no version", function()
    local t, versions = open(), {}
    for name, write in pairs(FIRST_WRITES) do
      t:put({ _id = name, gold = 0 }, { _id = name .. " null", gold = 0, version = occ.null })
      for _, id in ipairs { name, name .. " null" } do
        assert(write(t, id))
        versions[id] = t:stored(id).version
      end
    end
    assert_random(versions)
  end)

  it('starts there with start = "clock", and at 1 with start = 1', function()
    local t = open { version = { start = "clock" } }
    assert_random { a = t.coll:insert({}).version, b = t.coll:insert({}).version }
    assert.equal(1, t:rival({ version = { start = 1 } }):insert({}).version)
  end)

  it("goes on from what is stored", function()
    local t = open()
    t:put { _id = 1, gold = 0, version = 7 }
    assert.equal(8, t.coll:modify(1, add).version)
    assert.equal(9, t.coll:update(1, ADD).version)
  end)

  it("survives lua-cjson, tostring and an entity tag", function()
    local t, cjson = open(), require "cjson"
    local doc = assert(t.coll:insert { _id = 1, gold = 0 })
    assert.matches("^" .. ("%d"):rep(14) .. "$", tostring(doc.version))
    assert.equal('"' .. doc.version .. '"', t.coll:etag(doc))
    local version = assert(t.coll:update_if(1, cjson.decode(cjson.encode(doc)).version, ADD))
    version = assert(t.coll:update_if(1, tonumber(tostring(version)), ADD))
    assert.equal(
      doc.version + 3,
      t.coll:modify(1, add, { if_match = t.coll:etag(version) }).version
    )
    assert.equal(1, #t:all { version = { ["$type"] = "long" } })
  end)

  it("names start = 1 to a program that stores a new document at version 1", function()
    local failure = db.fails("invalid", open().coll:insert { _id = 1, version = 1 })
    assert.matches("start = 1", failure.message, 1, true)
  end)
end)

describe("a document that was deleted and made again", function()
  local function remade(collection)
    local t = open(collection)
    local old = assert(t.coll:insert { _id = 1, gold = 100 })
    assert(t.coll:delete(1))
    return t, old, assert(t.coll:insert { _id = 1, gold = 100 })
  end

  it("takes no write that was meant for the old one", function()
    local t, old, new = remade()
    old.gold = 30
    db.fails("conflict", t.coll:save(old))
    db.fails("conflict", t.coll:modify(1, add, { if_match = t.coll:etag(old) }))
    db.fails("conflict", t.coll:update_if(1, old.version, ADD))
    db.fails("conflict", t.coll:delete_if(1, old.version))
    assert.same(new, t:stored(1))
  end)

  it("takes no merge, whether its counter is lower or higher", function()
    local t, old = remade { merge = { gold = "sum" }, version = { start = "clock" } }
    old.gold = 30
    for _, version in ipairs { t:stored(1).version, old.version - 1, old.version + 50000001 } do
      t:update(1, { ["$set"] = { gold = 0, version = version } })
      assert.matches("made again", db.fails("conflict", t.coll:save(old)).message)
      assert.matches("made again", db.fails("conflict", t.coll:refresh(old)).message)
      assert.equal(0, t:stored(1).gold)
    end
    t:update(1, { ["$set"] = { gold = 200, version = old.version + 50000000 } })
    assert(t.coll:save(old))
    assert.equal(130, t:stored(1).gold)
  end)

  it("is not suspected where the table was read with no version", function()
    local t = open { merge = { gold = "sum" } }
    t:put { _id = 1, gold = 100 }
    local doc = edited(t, 1)
    assert(t.coll:update(1, ADD))
    assert(t.coll:save(doc))
    assert.equal(102, t:stored(1).gold)
  end)
end)
