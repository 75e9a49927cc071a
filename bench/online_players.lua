-- One process keeps 10,000 players of 5 KB, each changed and saved every 10 seconds: the longest
-- pause of its loop, and then `release_all` against `save_many`.
local Setup = require "bench.harness.setup"
local acquire_all = require "bench.leases.acquire_all"
local documents = require "bench.harness.documents"
local loop = require "bench.harness.loop"
local options = require "bench.harness.options"
local report = require "bench.harness.report"

local COUNT, PERIOD, ITEMS = options.size(10000, 300), options.size(10, 2), 72
local PASSES = 2

local setup = Setup.start("replica-set")

local function new_database()
  return setup:database("luv"):fill(COUNT, documents.players(ITEMS))
end

-- Changes every one of `docs`, and gives the milliseconds that `store` then takes.
local function time_to_store(docs, store)
  local began, ended
  collectgarbage()
  loop.together(1, function()
    for _, doc in ipairs(docs) do
      documents.add_gold(doc)
    end
    began = loop.now()
    assert(store())
    ended = loop.now()
  end)
  return { (ended - began) * 1000 }
end

local function time_save_many()
  local database = new_database()
  local keys = {}
  for id = 1, COUNT do
    keys[id] = id
  end
  local docs = assert(database.players:get_many(keys))
  local time = time_to_store(docs, function()
    return database.players:save_many(docs)
  end)
  database:check("save_many", COUNT)
  return time
end

-- Changes the players in turn, evenly over each period.
local function play(docs)
  local began, changes = loop.now(), 0
  while changes < PASSES * COUNT do
    loop.sleep(0.005)
    local due = math.min(PASSES, (loop.now() - began) / PERIOD) * COUNT
    while changes < due do
      documents.add_gold(docs[changes % COUNT + 1])
      changes = changes + 1
    end
  end
end

local saving = time_save_many()
local idle = loop.longest_pause(function()
  loop.sleep(options.duration(1))
end)

local database, docs = new_database(), {}
for id, lease in ipairs(acquire_all(database.players, COUNT, { save_every = PERIOD })) do
  docs[id] = lease.doc
end
local pause = loop.longest_pause(function()
  play(docs)
  loop.sleep(PERIOD / 10)
end)
-- Without this, a process that fell behind with its saves would look smooth.
local unsaved = COUNT - database:sum { ["$min"] = { "$gold", 1 } }

local releasing = time_to_store(docs, function()
  return database.client:release_all()
end)
assert(database:sum("$gold") == (PASSES + 1) * COUNT, "the stored gold is not what was played")
for doc in database.players:scan {} do
  assert(not database.players:holder(doc), "a lease was not released")
end

local work = "%s players of 5 KB, saved every %d s: longest pause of the loop"
report.row {
  work = work:format(report.number(COUNT), PERIOD),
  unit = " ms",
  ours = { pause },
  against = "an idle loop",
  theirs = { idle },
  absolute = true,
  at_most = 20,
}
report.row { work = "… players whose save was late", ours = { unsaved }, at_most = 0 }
report.row {
  work = "… `release_all` of them",
  unit = " ms",
  ours = releasing,
  against = "`save_many`",
  theirs = saving,
  at_most = 2,
}
