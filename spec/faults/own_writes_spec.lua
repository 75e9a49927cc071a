-- Statements that the server refuses inside a command that succeeds.
local db = require "spec.support.db"
local occ = require "mongo_occ"

describe("a refused statement", function()
  it("is listed in the reply of a caller's command", function()
    local t = db.open()
    t:put { _id = 1 }
    local command = occ.ordered("insert", t.name, "documents", { { _id = 1 }, { _id = 2 } })
    local reply = assert(t.client:command(command, { db = t.database }))
    assert.same({ 0, 11000 }, { reply.n, reply.writeErrors[1].code })
  end)

  it("fails a write of the library's own, and names its collection", function()
    local t = db.open()
    local name = t.name .. "_db"
    assert(
      t.client:command(
        occ.ordered("create", "occ_leases", "validator", { never = true }),
        { db = name }
      )
    )
    finally(function()
      t.other_client:command({ dropDatabase = 1 }, { db = name })
    end)
    local coll = t.client:collection("players", { db = name })
    local failure = db.fails("server", coll:acquire(1, { create = {} }))
    assert.equal(121, failure.code)
    assert.matches("occ_leases: the document failed", failure.message)
  end)
end)
