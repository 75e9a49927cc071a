-- From an outside `update` to its holder's `on_change`, among 10,000 leases that are never saved.
local Setup = require "bench.harness.setup"
local acquire_all = require "bench.leases.acquire_all"
local db = require "spec.support.db"
local loop = require "bench.harness.loop"
local options = require "bench.harness.options"
local report = require "bench.harness.report"

local COUNT, TRIES = options.size(10000, 200), options.size(20, 3)

Setup.each({ "replica-set", "standalone" }, function(setup)
  local database, heard, slowest = setup:database("luv"):fill(COUNT), {}, 0
  local outside = db.connect(database.uri, { host = "luv" }):collection("players")
  acquire_all(database.players, COUNT, {
    save_every = false,
    on_change = function(lease)
      heard[lease.doc._id] = loop.now()
    end,
  })
  loop.together(1, function()
    for try = 1, TRIES do
      loop.sleep(try / TRIES / 2) -- So that the tries meet each phase of a poll.
      local id, began = math.floor(try * COUNT / TRIES), loop.now()
      assert(outside:update(id, { ["$inc"] = { gold = 1 } }))
      while not heard[id] do
        assert(loop.now() < began + 30, "a holder never heard")
        loop.sleep(0.002)
      end
      slowest = math.max(slowest, heard[id] - began)
    end
    assert(database.client:release_all())
  end)
  local work = "The slowest from an outside `update` to `on_change`, among %s leases, %s"
  report.row {
    work = work:format(report.number(COUNT), setup.name),
    unit = " s",
    ours = { slowest },
    at_most = 1,
  }
end)
