local cjson = require "cjson"
local markers = require "mongo_occ.markers"
local occ = require "mongo_occ"

describe("occ.where", function()
  it("takes paths and values in turn", function()
    assert.same({ paid = false, _id = 7 }, markers.fields_of(occ.where("paid", false, "_id", 7)))
    assert.is_nil(markers.fields_of { fields = { _id = 7 } })
  end)

  it("raises rather than drop a condition", function()
    local function raises(text, ...)
      assert.matches(text, select(2, pcall(occ.where, ...)), 1, true)
    end
    raises('"tenant" in occ.where is nil', "tenant", nil, "_id", 7)
    raises('"tenant" in occ.where is nil', "_id", 7, "tenant")
    raises('"_id" twice', "_id", 7, "_id", 8)
    raises("must be a string", "_id", 7, nil, 8)
    raises("must be a string")
    raises('write occ.where("a", 1)', { _id = 1, tenant = nil })
  end)
end)

describe("a marker", function()
  it("is neither stored nor serialized as a plain table", function()
    local all = { occ.ALL, occ.DELETE, occ.UNVERSIONED, occ.where("a", 1), occ.replace {} }
    for _, marker in ipairs(all) do
      assert.matches("is a marker", select(2, occ.encode { a = marker }))
      assert.is_false((pcall(cjson.encode, marker)))
    end
  end)
end)
