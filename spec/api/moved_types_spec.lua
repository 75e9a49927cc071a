-- What a table knows about itself goes with it: through a move, a pack and a replacement.
local db = require "spec.support.db"
local occ = require "mongo_occ"

local DAY, UUID = "2024-01-01T00:00:00Z", "123e4567-e89b-42d3-a456-426614174000"

describe("a table", function()
  local t

  local function item(id)
    local at = occ.date_ms(id)
    return { id = id, price = occ.decimal(tostring(id)), at = at, days = { at, at } }
  end

  local function edit(element)
    element.price, element.at, element.days[2] = 19.9, DAY, DAY
    return element
  end

  local function has_types(element)
    assert.equal(occ.decimal("19.9"), element.price)
    assert.equal(occ.date(DAY), element.at)
    assert.equal(occ.date(DAY), element.days[2])
  end

  before_each(function()
    t = db.open()
    assert(t.coll:insert { _id = 1, shop = "a", n = 1, list = { item(1), item(2), item(3) } })
  end)

  for name, move in pairs {
    ["by a sort"] = function(doc)
      edit(doc.list[1]).id = 4
      table.sort(doc.list, function(a, b)
        return a.id < b.id
      end)
      return "list", 3
    end,
    ["to the front"] = function(doc)
      table.insert(doc.list, 1, edit(table.remove(doc.list)))
      return "list", 1
    end,
    ["to the end, after a merge patch"] = function(doc)
      local element = edit(table.remove(doc.list, 1))
      occ.merge_patch(element, occ.from_json(('{"at":"%s"}'):format(DAY), { plain = true }))
      doc.list[3] = element
      return "list", 3
    end,
    ["to another array"] = function(doc)
      doc.sold = { edit(table.remove(doc.list)) }
      return "sold", 1
    end,
  } do
    it("keeps its types when it is edited and moved " .. name, function()
      local doc = assert(t.coll:get(1))
      local field, index = move(doc)
      assert(t.coll:save(doc))
      has_types(t:stored(1)[field][index])
      has_types(doc[field][index])
      doc.again, doc[field] = edit(doc[field][index]), nil
      assert(t.coll:save(doc))
      has_types(t:stored(1).again)
    end)
  end

  it("passes its types to an element that is added along with an edit", function()
    assert(t.coll:modify(1, function(doc)
      edit(doc.list[1])
      doc.list[4] = edit { id = 4, days = { DAY } }
    end))
    has_types(t:stored(1).list[4])
  end)

  it("refuses text that cannot take its type, and keeps the type for the next try", function()
    local doc = assert(t.coll:get(1))
    doc.sold = edit(table.remove(doc.list))
    doc.sold.at = "soon"
    assert.matches("sold.at", db.fails("invalid", t.coll:save(doc)).message, 1, true)
    doc.sold.at = DAY
    assert(t.coll:save(doc))
    has_types(t:stored(1).sold)
  end)

  it("forgets a type that the stored field has lost", function()
    local doc = assert(t.coll:get(1))
    assert(t.coll:update(1, { ["$set"] = { ["list.0.at"] = "soon" } }))
    assert(t.coll:refresh(doc))
    doc.sold = table.remove(doc.list, 1)
    assert(t.coll:save(doc))
    assert.equal("soon", t:stored(1).sold.at)
  end)

  it("tells a UUID from its neighbours' other bytes", function()
    local bytes = { v = occ.binary("x") }
    assert(t.coll:insert { _id = 2, list = { bytes, bytes, bytes, { v = occ.uuid() }, bytes } })
    assert(t.coll:modify(2, function(doc)
      doc.a, doc.b, doc.list = doc.list[4], doc.list[5], nil
      doc.a.v, doc.b.v = UUID, UUID
    end))
    assert.equal(occ.uuid(UUID), t:stored(2).a.v)
    assert.equal(UUID, t:stored(2).b.v)
  end)

  it("that was read with fields is no replacement after a pack either", function()
    local part = assert(t.coll:get(1, { fields = { "n" } }))
    for _, copy in ipairs(assert(occ.unpack(assert(occ.pack { part, part })))) do
      assert.same(part, copy)
      assert.error_matches(function()
        t.coll:replace_if(1, copy.version, copy)
      end, "read with fields")
      assert.error_matches(function()
        occ.replace(copy)
      end, "read with fields")
    end
  end)

  it("keeps its boxed numbers as a replacement that gets its key's field back", function()
    for kind, box in pairs { long = occ.int64(5), double = occ.double(6) } do
      assert(t.coll:modify(occ.where("shop", "a"), function()
        return occ.replace { n = box }
      end))
      assert.equal(1, #t:all { shop = "a", n = { ["$type"] = kind } })
    end
  end)
end)
