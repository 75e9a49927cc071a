local context = require "mongo_occ.call.context"
local core = require "mongo_occ.core"
local db = require "spec.support.db"
local held = require "mongo_occ.store.held"
local write = require "mongo_occ.store.write"

describe("a note under _occ", function()
  local function set(t, name, value)
    local doc, rules = assert(t.coll:get(1)), t.coll.rules
    local before = held.find(doc).state
    local after = rules:edit(t.coll.layout, before, doc, "overwrites")
    after = rules:with_note(after, name, value and core.encode(value))
    local call = context.begin(t.client, t.coll.defaults, nil, {}, t.coll)
    assert.is_nil(write.send(call, write.new(rules:write(before, after))))
    return after
  end

  it("is set, changed and removed by the write between two states", function()
    local t = db.open { collection = { receipts = 4 } }
    assert(t.coll:insert { _id = 1 })
    set(t, "first", { n = 1 })
    set(t, "second", { n = 2 })
    local state = set(t, "first", { n = 3 })
    assert.same({ n = 3 }, core.decode(t.coll.rules:note(state, "first")))
    assert.same({ n = 3 }, t:stored(1)._occ.first)

    assert.is_nil(t.coll.rules:note(set(t, "first", nil), "first"))
    local record = t:stored(1)._occ
    assert.is_nil(record.first)
    assert.same({ n = 2 }, record.second)
    assert.equal(4, #record.commits)
  end)
end)
