local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local occ = require "mongo_occ"
local player = require "spec.merge.player"

local function solvent(doc)
  if doc.gold < 0 then
    return nil, "in debt"
  end
end

local function overspend(doc)
  doc.gold = -1
  return doc
end

local function first_item(_, _, failure)
  return nil, failure.items[1].message, failure.items[1]
end

local WRITES = {
  insert = function(t)
    return t.coll:insert { gold = -1 }
  end,
  insert_many = function(t)
    return first_item(t.coll:insert_many { { gold = -1 } })
  end,
  replace_if = function(t, doc)
    return t.coll:replace_if(1, doc.version, { gold = -1 })
  end,
  save = function(t, doc)
    return t.coll:save(overspend(doc))
  end,
  save_many = function(t, doc)
    return first_item(t.coll:save_many { overspend(doc) })
  end,
  save_atomically = function(t, doc)
    return t.client:save_atomically { overspend(doc) }
  end,
  modify = function(t)
    return t.coll:modify(1, overspend)
  end,
  replace = function(t)
    return t.coll:modify(1, function()
      return occ.replace { gold = -1 }
    end)
  end,
  create = function(t)
    return t.coll:modify(2, function() end, { create = { gold = -1 } })
  end,
  modify_many = function(t)
    return first_item(t.coll:modify_many({ 1 }, overspend))
  end,
  transact = function(t)
    return t.client:transact({ { t.coll, 1 } }, overspend)
  end,
}

describe("validate", function()
  for _, type in ipairs { "counter", "timestamp" } do
    it("can refuse every write of a whole table, with a " .. type, function()
      local t = player.open { validate = solvent, version = { type = type } }
      local before = t:all()
      for name, write in pairs(WRITES) do
        local failure = db.fails("invalid", write(t, t.coll:get(1)))
        assert.equal("in debt", failure.reason, name)
        assert.same(before, t:all(), name)
      end
    end)
  end

  it("refuses only the combined calls that overspend", function()
    local t = player.open({ validate = solvent }, { client = { host = loop.host } })
    local tasks, refused = {}, 0
    for i = 1, 8 do
      tasks[i] = function()
        return t.coll:modify(1, function(doc)
          doc.gold = doc.gold - 30
        end)
      end
    end
    for _, result in ipairs(loop.run(tasks)) do
      refused = refused + (result[3] and result[3].kind == "invalid" and 1 or 0)
    end
    assert.same({ 5, 10 }, { refused, t:stored(1).gold })
    assert.is_true(t.client:stats().combined > 0)
  end)

  it("sees a merged document before the table changes, and names the way on", function()
    local t, doc, pay = player.open { validate = solvent, merge = { gold = "sum" } }
    doc.gold = 30
    pay(-70)
    player.says(db.fails("invalid", t.coll:save(doc)), "refresh(doc)")
    assert.same({ 30, 1, 30 }, { doc.gold, doc.version, t:stored(1).gold })
    assert.equal(-40, t.coll:refresh(doc).gold)
    doc.gold = 0
    assert(t.coll:save(doc))
  end)

  it("passes its errors on, and leaves no write behind", function()
    local t, doc = player.open { validate = solvent }
    doc.gold = nil
    assert.error_matches(function()
      t.coll:save(doc)
    end, "attempt to compare")
    assert.equal(100, t.coll:refresh(doc, { discard = true }).gold)
    assert.equal(1, t:stored(1).version)
  end)
end)
