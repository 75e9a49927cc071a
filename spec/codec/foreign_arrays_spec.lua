local dkjson = require "dkjson"
local occ = require "mongo_occ"

local function json(value)
  return assert(occ.to_json({ v = value }, { plain = true })):sub(6, -2)
end

describe("an empty table is an array", function()
  it("as OpenResty's cjson marks one", function()
    -- Debian's cjson has no such marks. OpenResty's are two bare tables and a light userdata.
    local marks = { empty_array_mt = {}, array_mt = {} }
    local id = rawget(debug, "upvalueid")
    marks.empty_array = id and id(json, 1)
    local loaded = package.loaded["cjson.safe"]
    finally(function()
      package.loaded["cjson.safe"] = loaded
    end)
    package.loaded["cjson.safe"] = marks
    for _, meta in ipairs { marks.empty_array_mt, marks.array_mt } do
      assert.equal("[]", json(setmetatable({}, meta)))
      assert.equal("[]", json(occ.unpack(occ.pack(setmetatable({}, meta)))))
    end
    assert.equal('{"a":1}', json(setmetatable({ a = 1 }, marks.empty_array_mt)))
    assert.equal("{}", json(setmetatable({}, {})))
    if marks.empty_array then
      assert.equal("[[]]", json { marks.empty_array })
      assert.equal("[[],1]", json(occ.unpack(occ.pack { marks.empty_array, 1 })))
    end
  end)

  it("as Skynet's driver, lua-mongo and dkjson mark one", function()
    local function zero()
      return 0
    end
    assert.equal("[]", json(setmetatable({}, { __len = zero })))
    assert.equal("{}", json(setmetatable({}, { __len = zero, __index = {} })))
    assert.equal("[]", json(setmetatable({}, { __array = true })))
    assert.equal("[]", json { __array = true })
    assert.equal("[]", json(occ.merge_patch({ v = { a = 1 } }, (dkjson.decode('{"v":[]}'))).v))
    assert.equal("[7,8]", json { __array = 2, 7, 8 })
    assert.equal("[[],{}]", json((dkjson.decode("[[],{}]"))))
  end)

  it("but a field named __array in data is a field", function()
    assert.equal('{"__array":true}', json(occ.from_json('{"__array":true}')))
    assert.equal('{"__array":true,"a":1}', json { __array = true, a = 1 })
  end)
end)
