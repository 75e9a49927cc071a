-- The default guard, where a write sends more than it changes.
local db = require "spec.support.db"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local function set_field(name, value)
  local merged = { ["$mergeObjects"] = { "$$ROOT", { ["$literal"] = { [name] = value } } } }
  return { { ["$replaceWith"] = merged } }
end

describe("a replacement", function()
  it("sees changes that the collation hides", function()
    local t = db.open()
    t:command("create", t.name, "collation", { locale = "en", strength = 2 })
    for id, change in ipairs { set_field("a.b", "TOKEN"), set_field("GOLD", 1) } do
      local doc = assert(t.coll:insert { _id = id, ["a.b"] = "token", gold = 1, VERSION = 1 })
      t:update(id, change)
      doc["a.b"] = "mine"
      db.fails("conflict", t.coll:save(doc))
      assert(t.coll:refresh(doc, { otherwise = "mine" }))
      assert(t.coll:save(doc))
    end
  end)
end)

support.on_one_runtime(describe, "the neighbours of a value that is too large to test", function()
  local BLOB = ("a"):rep(9 * 2 ^ 20)

  -- Each outside change is a conflict, and the save lands once they are undone.
  local function check(content, edit, changes)
    local t = db.open { collection = { timeout = 60 }, server = servers.shared_standalone() }
    content._id = 1
    local doc = assert(t.coll:insert(content))
    edit(doc)
    for path, old in pairs(changes) do
      t:update(1, { ["$set"] = { [path] = 600 } })
      local _, _, failure = t.coll:save(doc)
      assert.equal("conflict", failure and failure.kind, path)
      t:update(1, { [old and "$set" or "$unset"] = { [path] = old } })
    end
    assert(t.coll:save(doc))
  end

  it("are tested in a table that is set whole", function()
    check({ data = { list = { BLOB, 1 }, gold = 100 } }, function(doc)
      doc.data["a@b.com"] = true
    end, { ["data.gold"] = 100, ["data.list.1"] = 1, ["data.added"] = false })
  end)

  it("are tested in a save of thousands of paths", function()
    local content = { gold = 100, z = { blob = BLOB, gold = 100 } }
    for i = 1, 6000 do
      content["f" .. i] = 1
    end
    check(content, function(doc)
      for i = 1, 6000 do
        doc["f" .. i] = 2
      end
    end, { gold = 100, ["z.gold"] = 100, added = false })
  end)

  it("are tested after large values have filled the command", function()
    local data = { z = 100 }
    for i = 1, 2400 do
      data["k" .. i] = BLOB:sub(1, 4000)
    end
    check({ data = data }, function(doc)
      doc.data["a@b.com"] = true
    end, { ["data.z"] = 100 })
  end)
end)
