-- A call that succeeds without writing says that the document is as its function wants it.
local db = require "spec.support.db"
local loop = require "spec.faults.support.loop"
local servers = require "spec.support.servers"
local support = require "spec.many.support"

local function set_zero(doc)
  doc.n = 0
end

local function add_once(t, opts)
  opts.once = "order-1"
  return t.client:transact({ { t.coll, 2 } }, support.increment, opts)
end

local CALLS = {
  modify = function(t, opts)
    return t.coll:modify(1, set_zero, opts)
  end,
  modify_many = function(t, opts)
    return t.coll:modify_many({ 1 }, set_zero, opts)
  end,
  transact = function(t, opts)
    return t.client:transact({ { t.coll, 1 } }, set_zero, opts)
  end,
  ["transact that is replayed"] = add_once,
}

support.on_one_runtime(describe, "a call that writes nothing", function()
  it("takes one read where there is only one node", function()
    for _, server in ipairs { servers.shared_replica_set(), servers.shared_standalone() } do
      local t = db.open { server = server, proxy = true }
      support.seed(t, 1)
      assert(t.coll:get(1))
      t.proxy:take_names()
      assert(CALLS.modify(t))
      assert(CALLS.modify_many(t))
      assert.same({ "find", "find" }, t.proxy:take_names())
    end
  end)

  describe("on three nodes", function()
    local set

    setup(function()
      set = servers.partitioned_set { election_timeout = 60 }
    end)

    it("runs again if it finds a change, and only once more", function()
      local t = db.open { server = set }
      support.seed(t, 1)
      for _, call in ipairs { "modify", "modify_many" } do
        local seen = {}
        assert(t.coll[call](t.coll, call == "modify" and 1 or { 1 }, function(doc)
          seen[#seen + 1] = doc.n
          assert(t:rival():modify(1, support.increment))
        end))
        assert.same({ seen[1], seen[1] + 1 }, seen)
      end
    end)

    it("has no success from a primary that has been replaced", function()
      local t = db.open { server = set, client = { host = loop.host } }
      support.seed(t, 2)
      assert(add_once(t, {}))
      local old = set:primary()
      for _, node in ipairs(set:others(old)) do
        set:silence(node)
      end
      set:isolate(old)
      local current = db.connect(set:replace(old):uri(t.database)):collection(t.name)
      assert(current:modify(1, support.increment))
      assert.equal(0, assert(t.coll:get(1)).n, "the old primary should still answer")
      db.fails(
        "aborted",
        t.coll:modify(1, function()
          return false
        end)
      )

      local tasks, succeeded = {}, {}
      for name, call in pairs(CALLS) do
        -- Several at once, so that `modify` is combined too.
        for _ = 1, name == "modify" and 3 or 1 do
          tasks[#tasks + 1] = function()
            succeeded[name] = call(t, { timeout = 1 }) and true or succeeded[name]
          end
        end
      end
      loop.run(tasks)
      assert.same({}, succeeded)
    end)
  end)
end)
