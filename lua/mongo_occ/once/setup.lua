-- What `once` needs of a database: the archive's index, the rights to use it, and its clock. A
-- client's first key checks them, so that a missing right shows then, and not at the first trim.

local command = require("mongo_occ.io.command")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local settings = require("mongo_occ.settings")

---One database's archive, as one client knows it. It must not refer to the client.
---@class mongo_occ.Archive
---@field rules any A record's `expires` is its version.
---@field server_ms number The server's time, at some moment between `asked` and `answered`.
---@field asked number
---@field answered number
---@field trimming table<string, number> Until when a call of the client's is trimming a document.

local setup = {}

local NAME = "occ_once"
local UNAUTHORIZED = 13
-- In seconds. Clocks drift apart, and collections are dropped.
local RECHECK_AFTER = 600

local archives = setmetatable({}, { __mode = "k" })

local function ask(call, db, ...)
  return command.run(call, db, core.ordered(...), "ask")
end

local function is_forbidden(problem)
  return problem ~= nil and problem.code == UNAUTHORIZED
end

---Words the server's refusal of a right, and leaves any other failure as it is.
---@param problem? mongo_occ.Failure
---@param db string
---@param right string
---@return mongo_occ.Failure?
function setup.name_right(problem, db, right)
  if problem and is_forbidden(problem) then
    local message = 'once needs the right "%s" on the collection %s.%s; grant it to this user'
    problem.message = message:format(right, db, NAME)
  end
  return problem
end

---`explain` needs the rights of its command, and writes nothing.
local function try(call, db, ...)
  local _, problem = ask(call, db, "explain", core.ordered(...), "verbosity", "queryPlanner")
  -- Where the database does not exist yet, the server has other complaints.
  return problem and (problem.kind ~= "server" or is_forbidden(problem)) and problem or nil
end

local function check_rights(call, db)
  local function try_write(upserts)
    local query, update = { _id = "" }, { ["$set"] = { entries = false } }
    return try(call, db, "findAndModify", NAME, "query", query, "update", update, "upsert", upserts)
  end
  local problem = try_write(true)
  if not is_forbidden(problem) then
    return problem
  end
  return setup.name_right(try(call, db, "find", NAME), db, "find")
    or setup.name_right(try_write(false), db, "update")
    or setup.name_right(problem, db, "insert")
end

local function require_index(call, db)
  local reply, unlisted = ask(call, db, "listIndexes", NAME)
  if unlisted and unlisted.kind ~= "server" then
    return unlisted
  end
  for _, index in ipairs(reply and reply.cursor.firstBatch or {}) do
    if index.key.expires and index.expireAfterSeconds then
      return nil
    end
  end
  local index = { key = { expires = 1 }, name = "expires_1", expireAfterSeconds = 0 }
  local create = core.ordered("createIndexes", NAME, "indexes", { index })
  local _, problem = command.write(call, db, create, true)
  if problem and problem.kind == "unknown" then
    return failure.new("unavailable", "no reply came about the index of " .. NAME)
  elseif problem and is_forbidden(problem) then
    setup.name_right(problem, db, "createIndex")
    problem.message = problem.message
      .. ", or create the index { expires: 1 } there with expireAfterSeconds: 0"
      .. (is_forbidden(unlisted) and ' and grant "listIndexes"' or "")
  end
  return problem
end

local function open(call, db)
  local problem = check_rights(call, db) or require_index(call, db)
  if problem then
    return nil, problem
  end
  local asked = core.now()
  local reply, unanswered = ask(call, db, "hello", 1)
  if not reply then
    return nil, unanswered
  end
  local opts = { db = db, version = { field = "expires", type = "date" }, guard = "version" }
  return {
    rules = settings.read(call.client, NAME, opts).rules,
    server_ms = reply.localTime.ms,
    asked = asked,
    answered = core.now(),
    trimming = {},
  }
end

---@param call mongo_occ.Call
---@param db string
---@return mongo_occ.Archive?, mongo_occ.Failure?
function setup.archive(call, db)
  local known, problem = archives[call.client] or {}, nil
  archives[call.client] = known
  local archive = known[db]
  if not archive or core.now() - archive.asked > RECHECK_AFTER then
    archive, problem = open(call, db)
    known[db] = archive or known[db]
  end
  return archive, problem
end

---The server's time in milliseconds, which expires keys whatever this machine's clock says.
---@param archive mongo_occ.Archive
---@return number earliest
---@return number latest
function setup.server_time(archive)
  local now, base = core.now(), archive.server_ms
  return base + (now - archive.answered) * 1000, base + (now - archive.asked) * 1000
end

return setup
