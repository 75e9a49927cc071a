-- Reads by filter.

local check = require("mongo_occ.check")
local command = require("mongo_occ.io.command")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local fields = require("mongo_occ.store.fields")
local filter = require("mongo_occ.store.filter")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local transport = require("mongo_occ.io.transport")

local query = {}

---Runs a command on the call's collection, and reads its cursor to the end.
---@param call mongo_occ.Call
---@param name string The command's.
---@param body string BSON, as is `options`. The two make up the rest of the command.
---@param options string
---@return mongo_occ.State[]?, mongo_occ.Failure?
function query.fetch(call, name, body, options)
  local states, job, message = {}, call.coll.rules:query(call.freshness, name, body, options)
  if not job then
    return failure.invalid(message)
  end
  local state, problem = transport.fetch(call, job)
  while state do
    states[#states + 1], state = state, job:next()
    host.breathe(call.client.host)
  end
  return not problem and states or nil, problem
end

---The same, with the call's own options added to `more`.
local function run(call, name, body, more)
  local options, problem = filter.options(call, more)
  if not options then
    return nil, problem
  end
  return query.fetch(call, name, body, options)
end

---@param call mongo_occ.Call
---@param given any The filter.
---@return table[]?, mongo_occ.Failure?
function query.find(call, given)
  local coll, opts, states = assert(call.coll), call.opts, nil
  local bytes, problem = filter.encode(coll, given)
  local projection, unfit = fields.projection(call)
  if bytes and not unfit then
    local limit = opts.limit ~= 0 and opts.limit or nil
    local more = { limit = limit, skip = opts.skip, projection = projection }
    states, problem = run(call, "find", core.nest("filter", bytes), more)
  end
  if not states then
    return nil, problem or unfit
  end
  return held.open_all(call, states, fields.open)
end

local function run_pipeline(call, stages, layout)
  local body, message = core.encode_query({ pipeline = stages, cursor = {} }, layout)
  if not body then
    return failure.invalid(message)
  end
  return run(call, "aggregate", body)
end

---The server's `count` command only estimates, where it has no filter or several shards.
---@param call mongo_occ.Call
---@param given any The filter.
---@return integer?, mongo_occ.Failure?
function query.count(call, given)
  local bytes, problem = filter.encode(assert(call.coll), given)
  if not bytes then
    return nil, problem
  end
  local stages = { { ["$match"] = core.decode(bytes) } }
  for _, name in ipairs({ "skip", "limit" }) do
    stages[#stages + 1] = (call.opts[name] or 0) > 0 and { ["$" .. name] = call.opts[name] } or nil
  end
  stages[#stages + 1] = { ["$count"] = "n" }
  local states, unread = run_pipeline(call, stages)
  return states and (states[1] and core.decode(states[1]).n or 0), unread
end

local function open_result(call, state)
  local doc, problem = held.decode(call.coll, state)
  return doc and held.part(doc, "aggregate"), problem
end

---@param call mongo_occ.Call
---@param pipeline table[]
---@return table[]?, mongo_occ.Failure?
function query.aggregate(call, pipeline)
  local coll, stages, states = assert(call.coll), check.list(pipeline, "the pipeline"), nil
  local problem = command.check_pipeline(stages)
  if not problem then
    states, problem = run_pipeline(call, stages, coll.layout)
  end
  if not states then
    return nil, problem
  end
  return held.open_all(call, states, open_result)
end

---Adds where a path of `int_keys` lies in the reply of `distinct`. Both paths end with a dot. The
---server looks inside arrays by itself, so a `*` may match no part of `path`.
local function add_map_paths(found, pattern, path)
  local wanted, inner = pattern:match("^(.-)%.(.*)")
  local name, rest = path:match("^(.-)%.(.*)")
  if not name then
    found[#found + 1] = ("values.*." .. pattern):sub(1, -2)
  elseif wanted == name or wanted == "*" then
    add_map_paths(found, inner, rest)
  end
  if wanted == "*" then
    add_map_paths(found, inner, path)
  end
end

---@param call mongo_occ.Call
---@param path string
---@param given any The filter.
---@return any[]?, mongo_occ.Failure?
function query.distinct(call, path, given)
  local coll, maps, replies = assert(call.coll), {}, nil
  local bytes, problem = filter.encode(coll, given)
  if bytes then
    replies, problem = run(call, "distinct", core.nest("query", bytes), { key = path })
  end
  if not replies then
    return nil, problem
  end
  for _, pattern in ipairs(core.decode(coll.reading).int_keys or {}) do
    add_map_paths(maps, pattern .. ".", path .. ".")
  end
  local reply, message = core.decode(replies[1], core.layout(maps))
  return reply and reply.values, not reply and failure.new("invalid", message) or nil
end

return query
