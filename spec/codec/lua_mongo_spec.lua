local occ = require "mongo_occ"

describe("a table with a class name", function()
  local function encode(name)
    return occ.encode { at = setmetatable({ 5 }, { __name = name, __metatable = false }) }
  end

  it("is invalid if it is one of lua-mongo's values", function()
    local _, message, failure = encode("mongo.DateTime")
    assert.equal("invalid", failure.kind)
    assert.matches('field "at" is a value of lua-mongo', message, 1, true)
  end)

  it("is otherwise stored as its content", function()
    for _, name in ipairs { "mongoose", "game.Bag", true } do
      assert.equal(occ.encode { at = { 5 } }, encode(name))
    end
  end)
end)
