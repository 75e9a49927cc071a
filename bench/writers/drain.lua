-- Usage: drain.lua URI CALLERS. Coroutines under luv claim jobs until none is left. Prints the
-- seconds that took, and then the id of each job claimed.
local loop = require "bench.harness.loop"
local occ = require "mongo_occ"

local CLAIM = { ["$set"] = { state = "taken" }, ["$inc"] = { gold = 1 } }

local client = assert(occ.connect(arg[1], { host = "luv" }))
local jobs, callers, claimed = client:collection("players"), tonumber(arg[2]), {}

-- Threads and connections start on demand, and are not timed.
loop.together(callers, function()
  assert(client:command(occ.ordered("sleep", 1, "millis", 100, "lock", "none"), { db = "admin" }))
end)

local began = loop.now()
loop.together(callers, function()
  repeat
    local job, message, failure = jobs:update_first(
      { state = "ready" },
      CLAIM,
      { sort = { _id = 1 } }
    )
    assert(job or failure.kind == "not_found", message)
    claimed[#claimed + 1] = job and job._id
  until not job
end)
print(loop.now() - began, table.concat(claimed, " "))
client:close()
