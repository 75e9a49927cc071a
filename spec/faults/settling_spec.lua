-- Lost and late messages, settled without receipts.
local calls = require "spec.faults.support.calls"
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local column, edited, increment = support.column, support.edited, support.increment

local WRITES = { "update", "insert", "delete", "findAndModify", "bulkWrite", "commitTransaction" }

-- Each adds one to the documents with these ids.
local BATCHES = {
  save_many = function(t, ids)
    return t.coll:save_many(edited(t.coll, ids))
  end,
  modify_many = function(t, ids)
    return t.coll:modify_many(ids, increment)
  end,
  ["modify_many with create"] = function(t, ids)
    t:remove(ids[1])
    t:remove(ids[2])
    return t.coll:modify_many(ids, increment, { create = { n = 0 } })
  end,
  save_atomically = function(t, ids)
    return t.client:save_atomically(edited(t.coll, ids))
  end,
}

-- The first replies are all cut, so that luck spares no kind of write. Then 45% of writes are.
local function run_with_cuts(t, tasks)
  t.proxy:inject("cut_reply", { commands = WRITES, times = 2 * #tasks })
  t.proxy:inject("cut_request", { commands = WRITES, fraction = 0.2 })
  t.proxy:inject("cut_reply", { commands = WRITES, fraction = 0.3125 })
  loop.run(tasks)
  assert.is_true(t.proxy:faults().total >= 2 * #tasks)
end

local function lossy(start_server)
  local function open()
    local client = { host = loop.host, timeout = 60 }
    return db.open { server = start_server(), proxy = true, client = client }
  end

  it("every call on one document succeeds, and is applied once", function()
    local t, tasks = open(), {}
    local cases = calls.cases(t, function()
      return db.connect(t.uri, { host = loop.host })
    end)
    for i, case in ipairs(cases) do
      tasks[i] = function()
        calls.run(case, 60)
      end
    end
    run_with_cuts(t, tasks)
    assert.equal("", calls.surprises(t, cases, calls.all_land))
  end)

  it("every batch succeeds, and is applied once", function()
    local t, tasks, failures, count = open(), {}, {}, 12
    if t.server.shard then
      t.server:shard(t.database .. "." .. t.name, { _id = 1 }, { _id = count + 1 })
    end
    support.seed(t, 2 * count)
    for name, batch in pairs(BATCHES) do
      for _ = 1, 3 do
        local id = #tasks + 1
        tasks[id] = function()
          local ok, message = batch(t, { id, id + count })
          failures[#failures + 1] = not ok and name .. ": " .. message or nil
        end
      end
    end
    run_with_cuts(t, tasks)
    assert.equal("", table.concat(failures, "\n"))
    assert.equal(("1"):rep(2 * count), table.concat(column(t:all(), "n")))
  end)
end

describe("when writes are cut on a replica set,", function()
  lossy(servers.shared_replica_set)
end)

support.on_one_runtime(describe, "when writes are cut before a mongos,", function()
  lossy(servers.shared_cluster)
end)

describe("a reply that a standalone gives after its caller has gone", function()
  it("is kept for the table's next save", function()
    local t = db.open { server = servers.shared_standalone(), proxy = true }
    local doc = edited(t.coll, support.seed(t, 1))[1]
    t.proxy:inject("hold_reply", { commands = { "update" } })
    db.fails("unknown", t.coll:save(doc, { timeout = 0.3 }))
    clock.wait_until("the reply", function()
      return t.proxy:held() == 1
    end)
    t.proxy:release()
    increment(doc)
    assert(t.coll:save(doc))
    assert.same({ 2, 3, 3 }, { t:stored(1).n, t:stored(1).version, doc.version })
  end)
end)
