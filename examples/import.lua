-- Imports JSON Lines: one object on each line, in plain or Extended JSON, as mongoexport writes.
--
--   MONGODB_URI=mongodb://127.0.0.1/shop lua examples/import.lua collection [file]
--
-- Without a file it reads standard input. It reports each bad line by its number, keeps the rest,
-- and then ends with status 1. A line whose `_id` is stored already is refused, so a file in which
-- every line has one can be imported again safely. The library gives each document its `version`,
-- and refuses a line that brings its own.
local occ = require "mongo_occ"

local BATCH_LINES, BATCH_BYTES = 500, 4 * 1024 * 1024
local UNAUTHORIZED, AUTHENTICATION_FAILED = 13, 18

local function stop(message)
  io.stderr:write("\n", message, "\n")
  os.exit(2)
end

local function need(value, message)
  return value or stop(message)
end

local name = need(arg[1], "usage: import.lua collection [file]")
local file = arg[2] and need(io.open(arg[2], "rb")) or io.stdin
local client = need(occ.connect(os.getenv("MONGODB_URI") or "mongodb://127.0.0.1/shop"))
local collection = client:collection(name)

-- Whether the line is to blame. An outage or a failed login would meet every later line too.
local function is_bad_line(failure)
  if failure.kind == "server" then
    return failure.code ~= UNAUTHORIZED and failure.code ~= AUTHENTICATION_FAILED
  end
  return failure.kind == "invalid" or failure.kind == "exists" or failure.kind == "duplicate_key"
end

local function parse(line)
  local doc, message = occ.from_json(line)
  if not doc then
    return nil, (message:gsub(" at line 1:", ":")) -- It was given only this line.
  elseif not line:find("^[^[]*{") then
    return nil, "a list, where an object should be"
  end
  return doc
end

local read, done, imported, refused = 0, 0, 0, 0
local docs, line_of, problems, bytes = {}, {}, {}, 0

local function finish_batch()
  local _, _, failure = collection:insert_many(docs)
  local trouble
  for i = 1, #docs do
    local problem = failure and (failure.kind ~= "partial" and failure or failure.items[i])
    if not problem then
      imported = imported + 1
    elseif is_bad_line(problem) then
      problems[line_of[i]] = problem.message
    else
      trouble = problem.message
    end
  end
  for number = done + 1, read do
    if problems[number] then
      refused = refused + 1
      print(("line %d: %s"):format(number, problems[number]))
    end
  end
  if trouble then
    stop(("%s\nstopped: lines %d to %d may be stored in part"):format(trouble, done + 1, read))
  end
  done, docs, line_of, problems, bytes = read, {}, {}, {}, 0
  io.stderr:write(("%d lines\r"):format(done))
end

for line in file:lines() do
  read, bytes = read + 1, bytes + #line
  -- Some inner lines of an ordinary JSON file would pass for documents.
  if read == 1 and (line:find("^[^{]*%[") or line:find("{%s*$")) then
    stop("line 1: this is not JSON Lines; write each object on one line, with no list around them")
  elseif line:find("%S") then
    local doc, message = parse(line)
    if doc then
      docs[#docs + 1] = doc
      line_of[#docs] = read
    end
    problems[read] = message
  end
  if read - done == BATCH_LINES or bytes >= BATCH_BYTES then
    finish_batch()
  end
end
finish_batch()

print(("%s: %d imported, %d refused"):format(name, imported, refused))
client:close()
os.exit(refused == 0 and 0 or 1)
