local clock = require "spec.support.clock"
local db = require "spec.support.db"
local process = require "spec.support.process"
local support = require "spec.many.support"

local function start(name, uri, argument)
  local script = process.path("examples/" .. name .. ".lua")
  return process.lua({ script, argument }, { env = { MONGODB_URI = uri } })
end

describe("examples/trade.lua", function()
  it("trades once, and declines what the buyer cannot afford", function()
    local expected = {
      "offer 1: done",
      "offer 1: already done",
      "offer 2: Bob cannot afford the shield",
      "Ada has 80 gold and a shield",
      "Bob has 30 gold and a sword",
      "",
    }
    assert.equal(table.concat(expected, "\n"), start("trade", db.open().uri):finish())
  end)
end)

describe("examples/migrate.lua", function()
  local COUNT = 2500
  local t

  local function total_gold()
    local total = 0
    for _, player in ipairs(t:all()) do
      total = total + (player.gold or 0) + (player.wallet and player.wallet.gold or 0)
    end
    return total
  end

  -- Starts it, and lets it run until its second batch, of two commands, is on the way.
  local function start_and_hold()
    t.proxy:inject("hold_request", { commands = { "update" }, copies = false, skip = 3, times = 2 })
    local child = start("migrate", t.uri, t.name)
    clock.wait_until("the second batch", function()
      return t.proxy:held() == 2
    end)
    return child
  end

  before_each(function()
    t = db.open { proxy = true }
    support.seed(t, COUNT, function(i)
      return { _id = i, gold = 10 }
    end)
  end)

  it("loses nothing that a program without versions writes meanwhile", function()
    local child = start_and_hold()
    for id = 1001, 1010 do
      t:update(id, { ["$inc"] = { gold = 1 } })
    end
    t:remove(1500)
    t.proxy:release()

    assert.matches("\r" .. t.name .. ": 2000 of about 2500\r", child:finish())
    assert.equal((COUNT - 1) * 10 + 10, total_gold())
    assert.same({}, t:all { gold = { ["$exists"] = true } })
    local stored = t:all({ _id = 1001, version = { ["$gte"] = 1e13 } })[1]
    assert.same({ _id = 1001, wallet = { gold = 11 }, version = stored.version }, stored)
  end)

  it("leaves an online player's unsaved gold for the next run", function()
    local lease = assert(t:rival():acquire(7, { save_every = false }))
    lease.doc.gold = 55
    local output = start("migrate", t.uri, t.name):finish()
    assert.matches("migrated 2499 documents\n1 were online", output)
    assert(lease:release())
    assert.matches("migrated 1 documents", start("migrate", t.uri, t.name):finish())
    assert.same({ gold = 55 }, t:stored(7).wallet)
  end)

  it("resumes after a kill, and migrates no document twice", function()
    -- From here, a version counts the writes to its document.
    local from_zero = { q = {}, u = { ["$set"] = { version = 0 } }, multi = true }
    t:command("update", t.name, "updates", { from_zero }, "writeConcern", { w = "majority" })
    start_and_hold():kill()
    assert.equal(1000, #t:all { version = 1 })

    local output = start("migrate", t.uri, t.name):finish()
    assert.matches("^\r" .. t.name .. ": 2000 of about 2500", output)
    assert.matches("migrated 2500 documents", output)
    assert.equal(COUNT, #t:all { version = 1, ["wallet.gold"] = 10 })
  end)
end)
