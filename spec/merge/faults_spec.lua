-- Merges among other coroutines, lost replies and late requests.
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local doubt = require "spec.faults.support.doubt"
local loop = require "spec.faults.support.loop"
local player = require "spec.merge.player"
local servers = require "spec.support.servers"

local SUM = { gold = "sum" }

local function open(server, version)
  local fixture = { proxy = true, server = server, client = { host = loop.host } }
  return player.open({ merge = SUM, version = version }, fixture)
end

describe("a table that several coroutines use", function()
  it("has each edit applied once, whoever saves or refreshes it", function()
    local t, doc, pay = open()
    local tasks = {}
    t.proxy:inject("cut_reply", { commands = { "update" }, skip = 3, times = 2 })
    for i = 1, 6 do
      tasks[i] = function()
        for round = 1, 8 do
          doc.gold = doc.gold + 1
          if round % 2 == 0 then
            pay(1000)
          end
          assert(t.coll[i % 3 == 0 and "refresh" or "save"](t.coll, doc))
          loop.sleep(i * 0.002)
        end
      end
    end
    loop.run(tasks)
    assert.equal(100 + 48 + 24000, assert(t.coll:save(doc)).gold)
    assert.same(t:stored(1), doc)
    assert.equal(2, t.proxy:faults().total)
  end)

  it("is not taken back by a read that a save has overtaken", function()
    local t, doc = open(nil, { type = "uuid" })
    t.proxy:inject("hold_reply", { commands = { "find" } })
    local results = loop.run {
      function()
        return t.coll:refresh(doc)
      end,
      function()
        repeat
          loop.sleep(0.01)
        until t.proxy:held() == 1
        doc.gold = 101
        assert(t.coll:save(doc))
        t.proxy:release()
      end,
    }
    assert.same({ t:stored(1), {} }, results[1])
    assert.equal(101, doc.gold)
  end)
end)

describe("a save in doubt", function()
  local function leave_in_doubt(t, doc, fault)
    doc.gold = doc.gold + 1
    db.fails(
      "unknown",
      doubt.cut_off(t, fault, "update", function(opts)
        return t.coll:save(doc, opts)
      end)
    )
  end

  it("is settled before anything is merged", function()
    local t, doc, pay = open()
    leave_in_doubt(t, doc, "cut_reply")
    pay(10)
    assert.equal(111, assert(t.coll:refresh(doc)).gold)
    assert.same({}, t.coll:changes(doc))
  end)

  for fault, word in pairs { cut_reply = "landed", cut_request = "lost" } do
    it(('that nothing can settle ends with assume = "%s"'):format(word), function()
      local t, doc, pay = open(servers.shared_standalone())
      leave_in_doubt(t, doc, fault)
      pay(10)
      doc.gold = doc.gold + 1000
      player.says(db.fails("unknown", t.coll:save(doc, { timeout = 2 })), 'assume = "landed"')
      db.fails("unknown", t.coll:refresh(doc, { discard = true, timeout = 0.5 }))
      assert.equal(1101, doc.gold)
      assert.equal(1111, assert(t.coll:refresh(doc, { assume = word })).gold)
      assert(t.coll:save(doc))
      assert.same(t:stored(1), doc)
    end)
  end

  it("cannot land after it has been assumed lost", function()
    local t, doc = open(servers.shared_standalone())
    -- A validator that refuses every resend keeps the doubt open.
    t:command("collMod", t.name, "validator", { gold = 100 })
    t.proxy:inject("late_request", { commands = { "update" } })
    doc.gold = 101
    db.fails("unknown", t.coll:save(doc, { timeout = 2 }))
    assert(t.coll:refresh(doc, { assume = "lost" }))
    t:command("collMod", t.name, "validator", {})
    t.proxy:release()
    clock.sleep(0.2)
    assert.equal(100, t:stored(1).gold)
    assert.equal(101, assert(t.coll:save(doc)).gold)
  end)
end)
