-- One writer in the race: adds 1 to a counter again and again, and prints each time's retries.
-- Usage: MONGODB_URI=... lua writer.lua naive|modify DATABASE COLLECTION INCREMENTS
local occ = require "mongo_occ"

local method, database, collection, increments = ...
local client = assert(occ.connect(os.getenv("MONGODB_URI")))
local counters = client:collection(collection, { db = database })

local methods = {}

-- Reads, then writes with no guard: whatever another writer stored in between is overwritten.
function methods.naive()
  local counter = assert(counters:get("naive"))
  local update = { q = { _id = "naive" }, u = { ["$set"] = { n = counter.n + 1 } } }
  local command = occ.ordered(
    "update",
    collection,
    "updates",
    { update },
    "writeConcern",
    { w = "majority" }
  )
  assert(client:command(command, { db = database }))
  return 0
end

-- The write lands only on the version that was read; otherwise the function runs again.
function methods.modify()
  local _, info = assert(counters:modify("modify", function(counter)
    counter.n = counter.n + 1
  end))
  return info.attempts - 1
end

local ok, problem = pcall(function()
  for _ = 1, tonumber(increments) do
    io.write(methods[method](), "\n")
    if not io.flush() then
      return -- Nobody is reading any more.
    end
  end
end)
-- Ctrl-C reaches every writer, and main.lua reports it once.
if not (ok or problem:find("interrupted!$")) then
  error(problem, 0)
end
