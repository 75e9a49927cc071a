-- A merging save counts its attempts as every other call does.
local db = require "spec.support.db"
local player = require "spec.merge.player"

local SUM = { gold = "sum" }

local function updates(t)
  local count = 0
  for _, command in ipairs(t.proxy:take_commands()) do
    count = count + (command.name == "update" and 1 or 0)
  end
  return count
end

describe("a merging save", function()
  it("writes once with attempts = 1, and the next such save merges first", function()
    local t, doc, pay = player.open({ merge = SUM, attempts = 1 }, { proxy = true })
    doc.gold = 101
    pay(10)
    updates(t)
    local failure = db.fails("exhausted", t.coll:save(doc))
    assert.same({ 1, 110 }, { updates(t), failure.current.gold })
    assert.same({ 101, 110 }, { doc.gold, t:stored(1).gold })
    pay(10)
    assert(t.coll:save(doc))
    assert.same({ 1, 121, 121 }, { updates(t), doc.gold, t:stored(1).gold })
  end)

  it("refreshes an unedited table at that next save, whatever validate says", function()
    local function is_poor(doc)
      return doc.gold <= 100
    end
    local t, doc, pay = player.open { merge = SUM, attempts = 1, validate = is_poor }
    pay(10)
    db.fails("exhausted", t.coll:save(doc))
    assert.equal(110, assert(t.coll:save(doc)).gold)
  end)

  it("tells on_retry of its first conflict, and on_call of both attempts", function()
    local heard, attempts = {}, nil
    local client = {
      on_call = function(event)
        attempts = event.attempts
      end,
    }
    local t, doc, pay = player.open({ merge = SUM }, { client = client })
    doc.gold = 101
    pay(10)
    assert(t.coll:save(doc, {
      attempts = 2,
      on_retry = function(attempt, failure)
        heard[#heard + 1] = { attempt, failure.kind, failure.current.gold }
      end,
    }))
    assert.same({ { 1, "conflict", 110 } }, heard)
    assert.same({ 2, 111 }, { attempts, t:stored(1).gold })
  end)

  it("of a lease is capped by its own attempts, but not by the collection's", function()
    local t = player.open { merge = SUM, attempts = 1 }
    local lease = assert(t.coll:acquire(1, { save_every = false }))
    local function earn()
      lease.doc.gold = lease.doc.gold + 1
      t:update(1, { ["$inc"] = { gold = 10, version = 1 } })
    end
    earn()
    db.fails("exhausted", lease:save { attempts = 1 })
    assert(lease:save())
    earn()
    assert(t.client:release_all())
    assert.equal(122, t:stored(1).gold)
  end)
end)
