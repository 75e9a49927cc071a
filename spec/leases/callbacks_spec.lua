local db = require "spec.support.db"
local loops = require "spec.hosts.support.loops"
local support = require "spec.leases.support"

local function open_with_notices(client)
  local notices = {}
  client = client or {}
  function client.on_notice(notice)
    notices[#notices + 1] = notice.message
  end
  return support.open { client = client }, notices
end

describe("on_save", function()
  it("edits the table before each save, once however often that merges", function()
    local t, calls = support.open(), {}
    local lease = assert(t.coll:acquire(1, {
      save_every = 0.01,
      on_save = function(saved, is_last)
        calls[#calls + 1], saved.doc.saves = is_last, #calls + 1
      end,
    }))
    t:update(1, { ["$inc"] = { gold = 1, version = 1 } })
    assert(lease:save())
    assert(t.coll:save(lease.doc))
    support.maintain_until(t.client, "a background save", function()
      return t:stored(1).saves == 3
    end)
    assert(lease:release())
    assert(lease:release())
    assert.same({ false, false, false, true }, calls)
    assert.equal(4, t:stored(1).saves)
  end)

  for name, misuse in pairs {
    raises = error,
    saves = function(lease)
      lease:save()
    end,
    waits = function()
      coroutine.yield()
    end,
  } do
    it("that " .. name .. " is a notice, and the save goes on", function()
      local loop = loops.polling()
      local t, notices = open_with_notices { host = loop.host }
      loop.spawn(function()
        local lease = assert(t.coll:acquire(1, { on_save = misuse }))
        lease.doc.gold = 7
        assert(lease:release())
      end)
      loop.run()
      assert.same({ 7, 1 }, { t:stored(1).gold, #notices })
      assert.matches("on_save raised", notices[1])
    end)
  end
end)

describe("a lease", function()
  it("says that an edit in on_end after a release is not saved, and names on_save", function()
    local t, notices = open_with_notices()
    assert(assert(t.coll:acquire(1, { on_end = type })):release())
    assert.same({}, notices)
    local function on_end(lease)
      lease.doc.seen = 1
    end
    assert(assert(t.coll:acquire(1, { on_end = on_end })):release())
    assert.matches("not saved.*on_save", notices[1])
  end)

  it("tells on_change of what a refresh or a collection's save takes in", function()
    local t, options, events = support.open(), support.watched()
    local lease = assert(t.coll:acquire(1, options))
    assert(t.rivals:update(1, { ["$set"] = { banned = true } }))
    assert(t.coll:refresh(lease.doc))
    assert(t.rivals:update(1, { ["$inc"] = { gold = 1 } }))
    assert(t.coll:save(lease.doc))
    assert.same({ "changed banned", "changed gold" }, events)
  end)

  it("raises when its doc is assigned, and goes on with its own table", function()
    for _, client in ipairs { {}, { on_call = type } } do
      local t = support.open { client = client }
      local lease = assert(t.coll:acquire(1))
      lease.doc.gold = 7
      for _, other in ipairs { { { gold = 1 } }, {} } do
        assert.error_matches(function()
          lease.doc = other[1]
        end, "lease.doc cannot be replaced")
      end
      assert(t.client:release_all())
      assert.equal(7, t:stored(1).gold)
    end
  end)

  it("is saved after the module that connected has been loaded again", function()
    local t = support.open()
    local function load_store()
      return db.connect(t.uri):collection(t.name)
    end
    local lease = assert(load_store():acquire(1))
    local players = load_store()
    collectgarbage()
    lease.doc.gold = 1
    assert(players:save(lease.doc))
    assert(players:refresh(lease.doc))
    lease.doc.gold = 2
    assert(lease:release())
    assert.same({ 2, nil }, { t:stored(1).gold, support.holder(t) })
  end)
end)
