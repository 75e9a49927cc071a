-- `insert_many` of 10,000 documents, against one raw `insert` command with the same documents.
local Setup = require "bench.harness.setup"
local clock = require "spec.support.clock"
local documents = require "bench.harness.documents"
local occ = require "mongo_occ"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

local COUNT = options.size(10000, 1000)

local setup = Setup.start("replica-set")
local concern = { w = setup.concerns.w, j = setup.concerns.journal }

local function ours(database, docs)
  assert(#assert(database.players:insert_many(docs)) == COUNT)
end

local function raw(database, docs)
  local command = occ.ordered("insert", "players", "documents", docs, "writeConcern", concern)
  assert(assert(database.client:command(command)).n == COUNT)
end

local function measure(insert)
  -- One player first, so that connecting and creating the collection are not timed.
  local database, docs = setup:database():fill(1), {}
  for i = 1, COUNT do
    docs[i] = documents.player()
    docs[i]._id, docs[i].version = i + 1, insert == raw and 10000000000000 or nil
  end
  collectgarbage()
  local began = clock.now()
  insert(database, docs)
  local seconds = clock.now() - began
  local versioned = database:sum { ["$cond"] = { "$version", 1, 0 } }
  assert(versioned == COUNT + 1, "some players are not stored with a version")
  return { time = seconds * 1000 }
end

measure(ours)
local results = rounds.run(7, { ours, raw }, measure)
report.row {
  work = ("`insert_many` of %s documents, %s"):format(report.number(COUNT), setup.name),
  unit = " ms",
  ours = results[ours].time,
  against = "one `insert` command",
  theirs = results[raw].time,
  at_most = 1.3,
}
