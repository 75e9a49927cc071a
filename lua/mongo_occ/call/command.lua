-- Runs a command that the library does not guard.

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

---@param call mongo_occ.Call
---@param db string
---@param cmd table
---@param only_reads? boolean Where its name does not show that.
---@return table? reply, mongo_occ.Failure?
function command.run(call, db, cmd, only_reads)
  local bytes, problem = command.encode_ordered(cmd, "the command")
  local name = bytes and core.field_names(bytes)[1]
  if not name then
    return nil, problem or failure.new("invalid", "the command is empty")
  end
  local kind = (only_reads or READS[name:lower()]) and "ask" or "command"
  bytes, problem = transport.fetch(call, core.request(kind, db, nil, bytes))
  if not bytes then
    return nil, problem
  end
  local reply, message = core.decode(bytes)
  return reply, not reply and failure.new("invalid", message) or nil
end

return command
