-- 32 callers drain a queue with `update_first`, against pymongo's `find_one_and_update`.
local Setup = require "bench.harness.setup"
local contenders = require "bench.harness.contenders"
local occ = require "mongo_occ"
local options = require "bench.harness.options"
local process = require "spec.support.process"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

local CALLERS, JOBS = 32, options.size(2000, 300)

local setup = Setup.start("replica-set")

local function new_queue()
  local database = setup:database():fill(JOBS, function(id)
    return { _id = id, state = "ready", gold = 0, version = 1 }
  end)
  local index = { name = "next", key = occ.ordered("state", 1, "_id", 1) }
  assert(database.client:command(occ.ordered("createIndexes", "players", "indexes", { index })))
  return database
end

local function drain(program)
  local database = new_queue()
  local output = process.run({ program[1], program[2], database.uri, CALLERS }, { timeout = 300 })
  local words, claimed, count = output:gmatch("%S+"), {}, 0
  local seconds = tonumber(words())
  for id in words do
    assert(not claimed[id], program.name .. " claimed a job twice")
    claimed[id], count = true, count + 1
  end
  assert(count == JOBS, program.name .. " left jobs unclaimed")
  database:check(program.name, JOBS)
  return { rate = JOBS / seconds }
end

local ours = contenders.program("bench/writers/drain.lua")
local pymongo = contenders.program("bench/baselines/drain.py", "pymongo")
local results = rounds.run(3, { ours, pymongo }, drain)
report.row {
  work = ("%d callers drain a queue with `update_first`, %s"):format(CALLERS, setup.name),
  unit = "/s",
  ours = results[ours].rate,
  against = pymongo and pymongo.name,
  theirs = pymongo and results[pymongo].rate,
  at_least = pymongo and 0.9,
}
