-- A long insert_many is sent in parts, while it is still being prepared.
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"

describe("a long insert_many", function()
  it("keeps to four commands at a time, and does not overflow the queue by itself", function()
    local client = { host = loop.host, threads = 6, max_queue = 1, timeout = 60 }
    local t, docs = db.open { proxy = true, client = client }, {}
    for id = 1, 9000 do
      docs[id] = { _id = id }
    end
    t.proxy:inject("hold_reply", { commands = { "insert" }, times = 4, copies = false })
    local results = loop.run {
      function()
        return t.coll:insert_many(docs)
      end,
      function()
        loop.wait_until(function()
          return t.proxy:held() == 4
        end)
        loop.sleep(0.2)
        local stored, message = t.coll:count()
        t.proxy:release()
        return stored, message
      end,
    }
    assert.equal(9000, #assert(results[1][1], results[1][2]))
    assert.is_true(assert(results[2][1], results[2][2]) < 9000) -- The rest waited for those four.
    assert.equal(9000, t.coll:count())
  end)
end)

describe("the message of a partial batch", function()
  it("has the first failure of each kind, so that a repeat's `exists` hides nothing", function()
    local t = db.open()
    assert(t.coll:insert_many { { _id = 1 }, { _id = 2 } })
    local docs = { { _id = 1 }, { _id = 2 }, { _id = 3, name = "Zo\235" }, { _id = 4 } }
    local message = db.fails("partial", t.coll:insert_many(docs)).message
    assert.matches("3 of 4 documents failed; the first: %S+ 1: [^;]+ exists; the first ", message)
    assert.matches('the first that is invalid: %S+ 3: field "name" is not UTF%-8', message)
  end)
end)
