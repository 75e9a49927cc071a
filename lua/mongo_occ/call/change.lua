-- A caller's operators or pipeline, and the write that applies them to a known state.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local retry = require("mongo_occ.call.retry")
local step = require("mongo_occ.store.step")
local transport = require("mongo_occ.io.transport")
local write = require("mongo_occ.store.write")

---A call that updates, with the fields that `coll.rules:update` reads.
---@class mongo_occ.Update: mongo_occ.Task, mongo_occ.Retrying
---@field filter? string In place of a key.
---@field change string
---@field options? string
---@field array_filters? string
---@field once_seen? mongo_occ.State A state to which its `once` key was new.
---@field is_pipeline boolean
---@field is_sorted? boolean
---@field returning? "before"|"after"
---@field previews boolean Only a whole document gets a timestamp, so its pipeline runs as a read.

local change = {}

---@param call mongo_occ.Update
---@param update any
---@return mongo_occ.Failure?
function change.prepare(call, update)
  check.argument(update, "table", "the update")
  call.is_pipeline = update[1] ~= nil
  call.previews = call.is_pipeline and call.coll.version_type == "timestamp"
  if call.is_pipeline and call.opts.array_filters then
    return failure.new("invalid", "array_filters goes with operators; in a pipeline, use $map")
  end
  local wrapped = call.is_pipeline and { pipeline = check.list(update, "a pipeline") }
  local bytes, message =
    core.encode_query(wrapped or update, call.coll.layout, wrapped and "command" or "update")
  call.change = bytes
  if bytes and call.opts.array_filters then
    call.array_filters, message = core.encode_query({ arrayFilters = call.opts.array_filters })
  end
  return message and failure.new("invalid", message)
end

---Ends an attempt. A miss is the library's own affair here, so only the deadline limits the
---attempts, and the collection's `on_retry` hears nothing.
---@param call mongo_occ.Update
---@param problem? mongo_occ.Failure
---@return mongo_occ.Task[]? missed
function change.note(call, problem)
  if retry.note(call, call, problem) then
    call.defaults, call.problem = {}, failure.new("conflict", "another write came first")
    return { call }
  end
end

---@param call mongo_occ.Update
---@param stored mongo_occ.State|false False to create the document.
---@return mongo_occ.Write?, mongo_occ.Failure?
function change.write(call, stored)
  ---@type mongo_occ.Collection, any, any, any
  local coll, state, made, message = call.coll, stored, nil, nil
  if not stored then
    state, message = coll.rules:first(call.create)
  end
  if state and not call.previews then
    return write.new(coll.rules:update(call, stored and "at" or "new", state))
  elseif state then
    made, message = coll.rules:preview(call, state)
  end
  if not made then
    return failure.invalid(message)
  end
  local content, problem = transport.fetch(call, core.request("query", coll.db, nil, made))
  if not content then
    return nil, problem
  end
  local how = stored and "overwrites" or "recreates"
  made, message = coll.rules:edit(coll.layout, state, content, how, call.once_entry)
  if made == nil then
    return failure.invalid(message)
  end
  return step.write(coll, stored, { state = made or state })
end

---The document to return for a write that has landed.
---@param call mongo_occ.Update
---@param made mongo_occ.Write
---@param stored? mongo_occ.State|false What it was made from.
---@return table?, mongo_occ.Failure?
function change.deliver(call, made, stored)
  if call.returning == "before" and stored == false then
    return held.decode(call.coll, call.create --[[@as any]])
  elseif not (call.previews or made.returned) then
    return nil, failure.new("unknown", "the write landed, but its reply and document were lost")
  end
  local state = call.previews and call.returning == "before" and stored or made.state
  return held.open(call.coll, state --[[@as mongo_occ.State]])
end

return change
