local db = require "spec.support.db"
local occ = require "mongo_occ"
local support = require "spec.many.support"

local increment = support.increment

local INC = { ["$inc"] = { n = 1 } }

local WRITES = {
  function(t, id)
    return t.coll:modify(id, increment)
  end,
  function(t, id)
    return t.coll:update_if(id, t:stored(id).version, INC)
  end,
  function(t, id)
    return t.coll:replace_if(id, t:stored(id).version, { n = 1 })
  end,
  function(t, id)
    return t.coll:modify_many({ id, -id }, increment, { create = { n = 0 } })
  end,
  function(t, id)
    return t.client:transact({ { t.coll, id } }, increment)
  end,
}

describe("a counter", function()
  for _, case in ipairs {
    { "keeps an int32", 0, "int", 1 },
    { "keeps an int64", occ.int64(5), "long", 6 },
    { "keeps a double", occ.double(5), "double", 6 },
    { "passes 2^31", 2147483647, "long", 2147483648 },
    { "passes 2^53", occ.int64("9007199254740992"), "long", occ.int64("9007199254740993") },
  } do
    it(case[1] .. " through every kind of write", function()
      local t = db.open()
      for id, write in ipairs(WRITES) do
        t:put { _id = id, n = 0, version = case[2] }
        assert(write(t, id))
      end
      local version = { ["$type"] = case[3], ["$eq"] = case[4] }
      assert.equal(#WRITES, #t:all { _id = { ["$gt"] = 0 }, version = version })
    end)
  end

  it("is refused where one more would not change it", function()
    local t = db.open()
    t:put { _id = 1, n = 0, version = occ.double(2 ^ 53) }
    t:put { _id = 2, n = 0, version = occ.int64("9223372036854775807") }
    for id = 1, 2 do
      assert.matches("too large", db.fails("invalid", t.coll:modify(id, increment)).message)
    end
  end)

  it("starts where it is told, but a first write always passes zero", function()
    local t = db.open { collection = { version = { field = "__v", start = 0 } } }
    t:put { _id = 2, n = 0 }
    assert.equal(0, t.coll:insert({ _id = 1 }).__v)
    assert.equal(1, t.coll:modify(2, increment).__v)
  end)
end)

describe("a stored version of the wrong type", function()
  for _, case in ipairs {
    { "counter", "3", "a string", 3 },
    { "counter", 1.5, "a double that is not an exact whole number", 1 },
    { "counter", occ.date_ms(1), "a date", 1 },
    { "date", 1, "an int32", occ.date_ms(1) },
    { "timestamp", occ.date_ms(1), "a date", occ.timestamp(0, 1) },
    { "uuid", occ.binary(("x"):rep(16), 3), "binary data", occ.uuid() },
  } do
    it(("is named: %s for a %s"):format(case[3], case[1]), function()
      local t = db.open { collection = { version = { type = case[1] } } }
      t:put { _id = 1, n = 0, version = case[2] }
      local doc = support.edited(t.coll, { 1 })[1]
      for _, failure in ipairs {
        db.fails("invalid", t.coll:modify(1, error)),
        db.fails("invalid", t.coll:save(doc)),
        db.fails("invalid", t.coll:update_if(1, case[4], INC)),
        db.fails("invalid", t.client:transact({ { t.coll, 1 } }, error)),
        db.fails("invalid", t.client:save_atomically { doc }),
        db.fails("partial", t.coll:modify_many({ 1 }, error)),
      } do
        local cause = ('"version" is %s, not a %s'):format(case[3], case[1])
        assert.matches(cause, failure.message, 1, true)
      end
      assert.equal(0, t:stored(1).n)
    end)
  end
end)
