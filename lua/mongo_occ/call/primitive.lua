-- Writes that make one attempt: those that are guarded by a version alone, and a delete.

local change = require("mongo_occ.call.change")
local check = require("mongo_occ.check")
local conflict = require("mongo_occ.store.conflict")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local leased = require("mongo_occ.store.leased")
local markers = require("mongo_occ.markers")
local new_task = require("mongo_occ.call.task").new
local pin = require("mongo_occ.store.pin")
local report = require("mongo_occ.report")
local validate = require("mongo_occ.store.validate")
local write = require("mongo_occ.store.write")

local primitive = {}

---A caller's version as BSON. Anything but a version raises, so the guard is never dropped.
---@param coll mongo_occ.Collection
---@param version any
---@return string
function primitive.encode_version(coll, version)
  local unversioned = rawequal(version, markers.UNVERSIONED)
  -- JSON readers give floats.
  version = type(version) == "number" and math.tointeger and math.tointeger(version) or version
  local bytes = core.encode({ [coll.field] = unversioned and core.null or version })
  if version == nil or version == core.null or not (bytes and coll.rules:version(bytes)) then
    local given = type(version) == "string" and "the string " .. report.describe(version)
    check.misuse(
      "the version must be a %s or occ.UNVERSIONED, not %s",
      coll.version_type == "counter" and "whole number" or coll.version_type,
      given or version == core.null and "null" or tostring(version)
    )
  end
  return bytes
end

---`build(call, task, version, ...)` makes the write. Returns it once it has landed.
local function send(call, task, version, build, ...)
  local made, problem = build(call, task, version, ...)
  problem = problem or write.send(call, made)
  return not problem and made or nil, problem
end

local function attempt(call, given, version, build, ...)
  if call.coll.guards_document then
    check.misuse('a version alone cannot keep guard = "document"; use save or modify')
  end
  local version_bytes = primitive.encode_version(call.coll, version)
  local task = new_task(call, call.coll, given)
  local made, problem = nil, task.problem
  if not problem then
    made, problem = send(call, task, version_bytes, build, ...)
  end
  if not (problem and problem.kind == "missed") then
    return made, problem
  end
  problem = conflict.explain(call, { task }) or assert(task.problem)
  local current = held.find(problem.current)
  if current and task.coll.rules:is_current(version_bytes, current.state) then
    -- Only a dead holder's lease was in the way, and the read has ended that.
    made, problem = send(call, task, version_bytes, build, ...)
    if problem and problem.kind == "missed" then
      problem = conflict.explain(call, { task }) or task.problem
    end
  end
  local counts = call.client.counts
  counts.conflicts = counts.conflicts + (problem and problem.current and 1 or 0)
  return made, problem
end

---A write from a whole document needs the stored one, for its receipts at least.
local function read_at(call, task, version)
  local stored, problem = leased.read(call, task)
  problem = problem or leased.refusal(task, stored)
  if stored and not problem and task.coll.rules:is_current(version, stored) then
    return stored
  end
  return nil, problem or failure.missed()
end

---Applies operators at a version. Returns the write or its failure, the change, and any state read.
local function update_at(call, given, version, operators, returning)
  local wanted, stored
  local made, failed = attempt(call, given, version, function(_, task, version_bytes)
    local problem
    wanted, problem = change.new(task.coll, operators, call.opts.array_filters)
    wanted.returning, wanted.needs_free = returning, not task.while_leased
    if not problem and wanted.previews then
      wanted.key, stored, problem = task.key, read_at(call, task, version_bytes)
    elseif not problem then
      wanted.key, problem = pin.key(call, task)
    end
    if problem then
      return nil, problem
    elseif stored then
      return change.write(call, wanted, stored)
    end
    return write.new(task.coll.rules:update(wanted, "at", version_bytes))
  end)
  return made, failed, wanted, stored
end

---@param call mongo_occ.Call
---@param given any
---@param version any
---@param operators table
---@return any version, mongo_occ.Failure?
function primitive.update_if(call, given, version, operators)
  local made, problem = update_at(call, given, version, operators)
  return made and held.version(call.coll, made.state), problem
end

---@param call mongo_occ.Call
---@param given any
---@param version any
---@param operators table
---@return table?, mongo_occ.Failure?
function primitive.find_and_modify_if(call, given, version, operators)
  local returning = call.opts.returning or "before"
  local made, problem, wanted, stored = update_at(call, given, version, operators, returning)
  if not made then
    return nil, problem
  end
  return change.deliver(wanted, made, stored)
end

---Only the stored document has the key's fields, and says which strings stand for dates and ids.
local function build_replacement(call, task, version, doc)
  local coll, stored, problem = task.coll, read_at(call, task, version)
  if not stored then
    return nil, problem
  end
  local after, job = coll.rules:edit(coll.layout, stored, doc, "overwrites", nil, true, task.key)
  local refused = held.take_failed_edit(doc)
    or not after and failure.new("invalid", job)
    or validate.state(coll, after)
  return not refused and write.new(job, after) or nil, refused
end

---@param call mongo_occ.Call
---@param given any
---@param version any
---@param doc table
---@return any version, mongo_occ.Failure?
function primitive.replace_if(call, given, version, doc)
  held.record(doc, nil, "replace")
  local made, problem = attempt(call, given, version, build_replacement, doc)
  return made and held.version(call.coll, made.state), problem
end

local function build_delete(call, task, version)
  local key, missing = pin.key(call, task)
  if not key then
    return nil, missing
  end
  return write.new(task.coll.rules:delete_if(key, version, task.while_leased))
end

---@param call mongo_occ.Call
---@param given any
---@param version any
---@return true?, mongo_occ.Failure?
function primitive.delete_if(call, given, version)
  local made, problem = attempt(call, given, version, build_delete)
  return made and true, problem
end

local function delete(call, task)
  local key, problem = pin.key(call, task)
  problem = problem
    or write.send(call, assert(write.new(task.coll.rules:update({ key = key }, "delete"))))
  if not (problem and problem.kind == "missed") then
    return problem
  elseif pin.is_needed(task) then
    return delete(call, task) -- Since the read, another document may have taken the key.
  end
  return conflict.with(task.coll, false)
end

---@param call mongo_occ.Call
---@param given any
---@return true?, mongo_occ.Failure?
function primitive.delete(call, given)
  local task = new_task(call, call.coll, given)
  return true, task.problem or delete(call, task)
end

return primitive
