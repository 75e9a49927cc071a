-- Updates that need no version. The server advances it where an update can express that; any other
-- document is read first, and written at the version that it has.

local change = require("mongo_occ.call.change")
local conflict = require("mongo_occ.store.conflict")
local failure = require("mongo_occ.failure")
local filtered = require("mongo_occ.call.filtered")
local held = require("mongo_occ.store.held")
local hiding = require("mongo_occ.once.hiding")
local markers = require("mongo_occ.markers")
local once = require("mongo_occ.store.once")
local pin = require("mongo_occ.store.pin")
local read = require("mongo_occ.store.read")
local recall = require("mongo_occ.once.recall")
local report = require("mongo_occ.report")
local retry = require("mongo_occ.call.retry")
local task = require("mongo_occ.call.task")
local write = require("mongo_occ.store.write")

local update = {}

-- How a sorted update says that it cannot advance the version of its first match.
local CONVERSION_FAILURE = 241

local function send(call, stored, made, problem)
  problem = problem or write.send(call, made)
  if problem then
    return stored == false and conflict.of_creator(call, call, problem) or problem
  end
  call.created = stored == false
  call.doc, problem = change.deliver(call, made, stored)
  return problem
end

---@return any stored, mongo_occ.Failure?
local function read_stored(call, freshness)
  if not call.key then
    return filtered.first(call, call.filter)
  end
  local stored, problem = read.one(call, call, freshness)
  if stored ~= nil and call.once then
    return recall.one(call, { call }, stored)
  end
  return stored, problem
end

---A `once` key needs a read to find the document's archive, and a `where` key to find its one
---document. The write still needs no version.
local function send_at_any_version(call)
  local target = call
  if call.once or pin.is_needed(call) then
    local stored, problem = read_stored(call, "own_writes")
    if stored == false and not call.create then
      return conflict.with(call.coll, false)
    elseif not stored or call.once and not once.is_absent(call.once, stored) then
      return problem or failure.missed()
    elseif stored == call.once_seen then
      return failure.missed() -- It has missed on this very state, so no trim was to blame.
    end
    call.once_seen = call.once and stored
    target = pin.is_needed(call) and pin.to(call, stored) or call
  end
  local problem = send(call, nil, write.new(call.coll.rules:update(target, "unread")))
  if call.once and problem and problem.kind == "missed" then
    -- A document so busy that a trim overtakes a write would starve one that has a version.
    return send_at_any_version(call)
  end
  return problem
end

local function read_and_send(call)
  local stored, problem = read_stored(call)
  if stored and call.once then
    call.replayed, problem = once.is_repeat(call.once, stored)
  end
  if problem then
    return problem
  elseif call.replayed then
    call.doc, problem = held.open(call.coll, stored)
    return problem
  elseif stored or stored == false and call.create then
    return send(call, stored, change.write(call, stored))
  end
  return conflict.with(call.coll, false)
end

local function attempt(call)
  local problem
  if not call.previews then
    problem = send_at_any_version(call)
  end
  if problem and problem.kind == "missed" and call.is_sorted then
    problem = conflict.with(call.coll, false)
  elseif call.previews or problem and problem.kind == "missed" then
    problem = read_and_send(call)
  elseif problem and problem.kind == "server" and problem.code == CONVERSION_FAILURE then
    problem = read_and_send(call)
  end
  return change.note(call, problem)
end

local function run(call, problem)
  call.returning, call.problem = call.opts.returning or "after", problem
  if not problem then
    retry.run(call, attempt)
  end
  return report.results(call.coll, call.given, call.doc, call.problem)
end

local function refuse_hiding(call)
  local where = call.once and markers.fields_of(call.given)
  return where and hiding.refuse_update(call, where) or nil
end

---@param call any
---@param given any The key.
---@param operators table Or a pipeline.
---@return table? doc
---@return { created: boolean, replayed: boolean }|string? info Or the failure's message.
---@return mongo_occ.Failure?
function update.by_key(call, given, operators)
  call.given = given
  local refusal = change.prepare(call, operators) or task.prepare(call, call, call.opts)
  local doc, message, problem = run(call, refusal or refuse_hiding(call))
  if doc and (call.create or call.once) then
    return doc, { created = call.created or false, replayed = call.replayed or false }
  end
  return doc, message, problem
end

---@param call any
---@param filter any
---@param operators table Or a pipeline.
---@return table?, string?, mongo_occ.Failure?
function update.first(call, filter, operators)
  call.is_sorted = call.opts.sort ~= nil
  return run(call, filtered.prepare(call, filter) or change.prepare(call, operators))
end

return update
