-- How soon `wait` wakes a crowd, and what idle waiters cost other calls.
local Setup = require "bench.harness.setup"
local db = require "spec.support.db"
local documents = require "bench.harness.documents"
local loop = require "bench.harness.loop"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

local CROWD, IDLE, CALLERS = options.size(1000, 100), options.size(10000, 200), 16

local function time_to_wake(database, version)
  local committed, last
  loop.together(CROWD + 1, function(i)
    if i <= CROWD then
      assert(database.players:wait(1, version))
      last = loop.now()
    else
      loop.sleep(0.6 + math.random() * 0.4)
      assert(database.players:update(1, { ["$inc"] = { gold = 1 } }))
      committed = loop.now()
    end
  end)
  return last - committed
end

local function rate_beside(database, waiters)
  local client, calls, ended =
    db.connect(database.uri, { host = "luv", max_queue = 2 * IDLE }), 0, 0
  local idle, seconds = client:collection("players"), options.duration(2)
  loop.together(waiters + CALLERS, function(i)
    if i > CALLERS then
      local _, message, failure = idle:wait(i, 1, { timeout = 600 })
      return assert(failure.kind == "closed", message)
    end
    loop.sleep(2)
    local deadline = loop.now() + seconds
    while loop.now() < deadline do
      assert(database.players:modify(i, documents.add_gold))
      calls = calls + 1
    end
    ended = ended + 1
    if ended == CALLERS then
      client:close()
    end
  end)
  return { rate = calls / seconds }
end

Setup.each({ "replica-set", "standalone" }, function(setup)
  local database, slowest = setup:database("luv"):fill(IDLE + CALLERS), 0
  for version = 1, options.rounds or options.size(5, 1) do
    slowest = math.max(slowest, time_to_wake(database, version))
  end
  local is_standalone = setup.name:find("standalone")
  report.row {
    work = ("From a commit to the last of %s waiters, %s"):format(report.number(CROWD), setup.name),
    unit = " s",
    ours = { slowest },
    at_most = is_standalone and 1 or 0.1,
  }
  local results = rounds.run(3, { IDLE, 0 }, function(waiters)
    return rate_beside(database, waiters)
  end)
  report.row {
    work = ("`modify` beside %s idle waiters, %s"):format(report.number(IDLE), setup.name),
    unit = "/s",
    ours = results[IDLE].rate,
    against = "no waiters",
    theirs = results[0].rate,
    at_least = not is_standalone and 0.95 or nil,
  }
end)
