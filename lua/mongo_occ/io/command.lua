-- Runs a command that the library does not guard.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local transport = require("mongo_occ.io.transport")

local command = {}

-- Any other command may write, so it is sent once, and a lost reply is unknown.
local READS = {}
for name in
  ([[
  buildinfo collstats count dbstats distinct explain find getparameter hello ismaster
  listcollections listdatabases listindexes ping replsetgetstatus serverstatus
]]):gmatch("%a+")
do
  READS[name] = true
end

---Encodes a table in which the order of keys has a meaning.
---@param value table
---@param what string
---@return string?, mongo_occ.Failure?
function command.encode_ordered(value, what)
  local bytes, message = nil, "the order of keys matters; use occ.ordered(k1, v1, k2, v2)"
  if core.has_order(value) then
    bytes, message = core.encode_query(value)
  end
  return bytes, not bytes and failure.new("invalid", what .. ": " .. message) or nil
end

---Refuses the stages that write.
---@param pipeline any
---@return mongo_occ.Failure?
function command.check_pipeline(pipeline)
  for _, stage in ipairs(check.as_list(pipeline) or {}) do
    if type(stage) == "table" and (stage["$out"] ~= nil or stage["$merge"] ~= nil) then
      return failure.new("invalid", "$out and $merge would write without advancing the version")
    end
  end
end

---@param db string
---@param cmd table
---@param kind? "ask"|"write"|"idempotent" It only reads; or it is for `command.write`.
---@return mongo_occ.Job?, mongo_occ.Failure?
function command.job(db, cmd, kind)
  local bytes, problem = command.encode_ordered(cmd, "the command")
  local name = bytes and core.field_names(bytes)[1]
  if not name then
    return nil, problem or failure.new("invalid", "the command is empty")
  end
  return core.request(kind or READS[name:lower()] and "ask" or "command", db, nil, bytes)
end

---@param call mongo_occ.Call
---@param db string
---@param cmd table
---@param kind? "ask"
---@return table? reply, mongo_occ.Failure?
function command.run(call, db, cmd, kind)
  local bytes, job, problem = nil, command.job(db, cmd, kind)
  if job then
    bytes, problem = transport.fetch(call, job)
  end
  if cmd.create or cmd.collMod or cmd.createIndexes then
    call.client.constraints = {}
  end
  if problem then
    if cmd.getMore ~= nil then
      problem.message = problem.message .. "; use client:cursor, which keeps a cursor's session"
    end
    return nil, problem
  end
  local reply, message = core.decode(bytes)
  return reply, not reply and failure.new("invalid", message) or nil
end

---Runs a write of the library's own, with the client's write concern. A refused statement fails it.
---@param call mongo_occ.Call
---@param db string
---@param cmd table
---@param is_idempotent? boolean It is sent again if its reply is lost.
---@return integer? matched, mongo_occ.Failure?
function command.write(call, db, cmd, is_idempotent)
  local job, invalid = command.job(db, cmd, is_idempotent and "idempotent" or "write")
  if not job then
    return nil, invalid
  end
  local _, problem, count = transport.result(call, job, transport.run(call, job))
  return not problem and count or nil, problem
end

return command
