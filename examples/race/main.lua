-- Races several processes of writer.lua on one document, and counts the updates that were lost.
-- It works in a scratch collection, which it drops.
--
--   MONGODB_URI=mongodb://127.0.0.1/test lua examples/race/main.lua [WRITERS [INCREMENTS]]
local occ = require "mongo_occ"

local LUA = os.getenv("LUA") or arg[-1]
local WRITER = arg[0]:gsub("[^/]*$", "writer.lua", 1)
local WRITERS, INCREMENTS = tonumber(arg[1] or 8), tonumber(arg[2] or 50)
local COLLECTION = "mongo_occ_demo_" .. tostring(occ.object_id())
local ROW = "%-16s %9s %7s %6s %8s %8s"

-- As `assert`, without a file and line before the message.
local function check(result, message)
  return result or error(message, 0)
end

local function quote(word)
  return "'" .. word:gsub("'", [['\'']]) .. "'"
end

local writers = {}

-- A writer that is still running ends when it next prints.
local function close_writers()
  while writers[1] do
    table.remove(writers):close()
  end
end

-- The writers inherit MONGODB_URI, which keeps its password off command lines.
local function run_writers(database, method)
  local words =
    { "exec", quote(LUA), quote(WRITER), method, quote(database), COLLECTION, INCREMENTS }
  for i = 1, WRITERS do
    writers[i] = check(io.popen(table.concat(words, " ")))
  end
  local retries = 0
  for _ = 1, INCREMENTS do
    for _, writer in ipairs(writers) do
      retries = retries + check(writer:read("*n"), "a writer ended early")
    end
  end
  close_writers()
  return retries
end

-- Prints one row of the table, and returns the number of lost updates.
local function race(database, counters, method, label)
  local started = occ.date_ms().ms
  local retries = run_writers(database, method)
  local seconds = ("%.1f"):format((occ.date_ms().ms - started) / 1000)
  local expected, stored = WRITERS * INCREMENTS, check(counters:get(method)).n
  print(ROW:format(label, expected, stored, expected - stored, retries, seconds))
  return expected - stored
end

local function compare(database, counters)
  check(counters:insert { _id = "modify", n = 0 })
  print(("\n%d processes each add 1 to the same document %d times.\n"):format(WRITERS, INCREMENTS))
  print(ROW:format("", "expected", "stored", "lost", "retries", "seconds"))
  race(database, counters, "naive", "read, then write")
  check(race(database, counters, "modify", "modify") == 0, "modify lost an update")
end

local function main()
  local uri = check(os.getenv("MONGODB_URI"), "set MONGODB_URI")
  local database = uri:match("://[^/]*/([^?]+)") or "test"
  local client = check(occ.connect(uri))
  local counters = client:collection(COLLECTION, { db = database })
  check(counters:insert { _id = "naive", n = 0 })

  -- Ctrl-C arrives as an error too, so the collection is dropped whatever happens.
  local ok, problem = pcall(compare, database, counters)
  close_writers()
  check(client:command(occ.ordered("drop", COLLECTION), { db = database }))
  check(ok, problem)
end

io.stdout:setvbuf("line")

local ok, problem = pcall(main)
if not ok then
  io.stderr:write("demo: ", tostring(problem), "\n")
  os.exit(1)
end
