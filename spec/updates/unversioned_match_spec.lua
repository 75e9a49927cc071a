local db = require "spec.support.db"
local filtered = require "mongo_occ.call.filtered"

describe("update_many", function()
  local ADD = { ["$inc"] = { n = 1 } }

  it("starts no counter at 1 in a match that arrives during the call", function()
    local t, first = db.open { random_start = true }, filtered.first
    t:put { _id = 1, n = 0, version = 7 }
    finally(function()
      filtered.first = first
    end)
    filtered.first = function(...)
      local obstacle, problem = first(...)
      t:put { _id = 2, n = 0 }
      return obstacle, problem
    end
    assert.equal(1, t.coll:update_many({ n = 0 }, ADD))
    assert.same({ { _id = 1, n = 1, version = 8 }, { _id = 2, n = 0 } }, t:all())
  end)

  it("updates an unversioned match that a majority does not have yet", function()
    local t = db.open { random_start = true }
    for id = 1, 10 do
      t:command("insert", t.name, "documents", { { _id = id, n = 0 } }, "writeConcern", { w = 1 })
      assert.equal(1, t.coll:update_many({ _id = id }, ADD))
    end
  end)

  it("gives a random filter's unversioned matches their chance", function()
    local t = db.open { random_start = true, uri = { w = 1, journal = false } }
    local filter = { ["$sampleRate"] = 0.5 }
    local find, seen = filtered.first, nil
    t:put { _id = 1, n = 0 }
    finally(function()
      filtered.first = find
    end)
    filtered.first = function(...)
      local obstacle, problem = find(...)
      seen = obstacle
      return obstacle, problem
    end
    for _ = 1, 20 do
      t:update(1, { ["$unset"] = { version = true } })
      assert(t.coll:update_many(filter, ADD))
      assert.truthy(seen)
    end
  end)
end)
