local clock = require "spec.support.clock"
local db = require "spec.support.db"
local mongoose = require "spec.interop.mongoose"
local process = require "spec.support.process"
local support = require "spec.many.support"

local ROUNDS = 80
local VERSION = { field = "__v" }

support.on_one_runtime(describe, "beside Mongoose", function()
  local modules

  setup(function()
    modules = mongoose.install()
  end)

  -- Both sides add to `n` of one document until Node is done. Returns the document, how many of
  -- the additions are missing from it, and how far its version has advanced.
  local function race(method, collection)
    local t = db.open { collection = collection, random_start = true, client = { timeout = 60 } }
    local script = process.path("spec/interop/writer.js")
    local command = { "node", script, t.server:uri(t.database), t.name, method, ROUNDS }
    local node = process.spawn(command, { env = { NODE_PATH = modules } })
    node:wait_for_output("ready")
    local first = assert(t.coll:insert { _id = 1, n = 0, node = 0 }).__v

    local runs = 0
    repeat
      assert(t.coll:modify(1, function(doc)
        -- Now and then, make sure that Node writes between this read and its write.
        clock.wait_until("a write from Node", function()
          return runs % 10 > 0 or node:status() or t:stored(1).node > doc.node
        end)
        runs = runs + 1
        doc.n, doc.lua = doc.n + 1, (doc.lua or 0) + 1
      end))
    until node:status()
    node:finish()
    local doc = t:stored(1)
    assert.equal(ROUNDS, doc.node)
    return doc, doc.node + doc.lua - doc.n, doc.__v - first
  end

  it("nothing is lost with optimisticConcurrency, and the receipts stay", function()
    local doc, lost, steps = race("save", { version = VERSION, receipts = 2 })
    assert.equal(0, lost)
    assert.equal(doc.n, steps)
    assert.is_table(doc._occ)
  end)

  it("nothing is lost with updateOne, which leaves the version alone", function()
    local doc, lost, steps = race("updateOne", { version = VERSION })
    assert.equal(0, lost)
    assert.equal(doc.lua, steps)
  end)

  it("a version alone does not see updateOne", function()
    local _, lost = race("updateOne", { version = VERSION, guard = "version" })
    assert.is_true(lost > 0)
  end)
end)
