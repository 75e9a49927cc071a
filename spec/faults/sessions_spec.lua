-- The driver gives no session while it knows no server with data: for a moment after a broken
-- connection, and for as long as a replica set is not initiated.
local ReplicaSet = require "spec.support.servers.replica_set"
local db = require "spec.support.db"
local proxy = require "spec.support.proxy"

describe("a write for which there is no session", function()
  it("is not sent, since it could not be repeated safely", function()
    local set = ReplicaSet.launch("rs", 1)
    local gate = proxy.start(set.nodes[1]:ready())
    local client = db.connect(gate:uri("test"))
    local coll, add = client:collection("counters"), { ["$inc"] = { n = 1 } }
    assert(client:command { ping = 1 })
    gate:inject("cut_reply", { commands = { "findAndModify" } })
    local failure = db.fails("unavailable", coll:update(1, add, { timeout = 1 }))
    assert.matches("not primary", failure.message)
    assert.equal(0, gate:faults().total)

    set:initiate():ready()
    assert(coll:insert({ _id = 1, n = 0 }, { timeout = 60 }))
    assert.equal(1, assert(coll:update(1, add)).n)
    assert.equal(1, gate:faults().total)
  end)
end)
