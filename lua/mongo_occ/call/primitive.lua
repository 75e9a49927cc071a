-- Writes that make one attempt: those that are guarded by a version alone, and a delete.

local change = require("mongo_occ.call.change")
local check = require("mongo_occ.check")
local conflict = require("mongo_occ.store.conflict")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local markers = require("mongo_occ.markers")
local pin = require("mongo_occ.store.pin")
local read = require("mongo_occ.store.read")
local replacement = require("mongo_occ.store.replacement")
local report = require("mongo_occ.report")
local validate = require("mongo_occ.store.validate")
local write = require("mongo_occ.store.write")

---A call that is about one document.
---@class mongo_occ.Single: mongo_occ.Call, mongo_occ.Task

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

---`build(call, version, content, ...)` makes the write. Returns it once it has landed.
local function attempt(call, given, version, build, ...)
  if call.coll.guards_document then
    check.misuse('a version alone cannot keep guard = "document"; use save or modify')
  end
  local version_bytes, made = primitive.encode_version(call.coll, version), nil
  local key, problem = read.key(given)
  if key then
    call.key, call.given = key, given
    made, problem = build(call, version_bytes, ...)
  end
  problem = problem or write.send(call, made --[[@as mongo_occ.Write]])
  if problem and problem.kind == "missed" then
    problem = conflict.explain(call, { call }) or call.problem
    local counts = call.client.counts
    counts.conflicts = counts.conflicts + (problem.current and 1 or 0)
  end
  return not problem and made or nil, problem
end

---A write from a whole document needs the stored one, for its receipts at least.
local function read_at(call, version)
  local stored, problem = read.one(call, call)
  if stored and call.coll.rules:is_current(version, stored) then
    return stored
  end
  return nil, problem or failure.missed()
end

local function build_update(call, version, update)
  local problem = change.prepare(call, update)
  if not problem and call.previews then
    call.stored, problem = read_at(call, version)
  end
  if problem then
    return nil, problem
  elseif call.previews then
    return change.write(call, call.stored)
  end
  local pinned, missing = pin.call(call)
  if not pinned then
    return nil, missing
  end
  return write.new(call.coll.rules:update(pinned, "at", version))
end

---@param call mongo_occ.Single
---@param given any
---@param version any
---@param operators table
---@return any version, mongo_occ.Failure?
function primitive.update_if(call, given, version, operators)
  local made, problem = attempt(call, given, version, build_update, operators)
  return made and held.version(call.coll, made.state), problem
end

---@param call any
---@param given any
---@param version any
---@param operators table
---@return table?, mongo_occ.Failure?
function primitive.find_and_modify_if(call, given, version, operators)
  call.returning = call.opts.returning or "before"
  local made, problem = attempt(call, given, version, build_update, operators)
  if not made then
    return nil, problem
  end
  return change.deliver(call, made, call.stored)
end

---Only the stored document has the key's fields, and says which strings stand for dates and ids.
local function build_replacement(call, version, doc)
  local coll, stored, problem = call.coll, read_at(call, version)
  if not stored then
    return nil, problem
  end
  doc = replacement.with_key(call, stored, doc)
  local after, job = coll.rules:edit(coll.layout, stored, doc, "overwrites", nil, true)
  local refused = not after and failure.new("invalid", job) or validate.state(coll, after)
  return not refused and write.new(job, after) or nil, refused
end

---@param call mongo_occ.Single
---@param given any
---@param version any
---@param doc table
---@return any version, mongo_occ.Failure?
function primitive.replace_if(call, given, version, doc)
  replacement.check(doc)
  local made, problem = attempt(call, given, version, build_replacement, doc)
  return made and held.version(call.coll, made.state), problem
end

local function build_delete(call, version)
  local pinned, missing = pin.call(call)
  if not pinned then
    return nil, missing
  end
  return write.new(call.coll.rules:delete_if(pinned.key, version))
end

---@param call mongo_occ.Single
---@param given any
---@param version any
---@return true?, mongo_occ.Failure?
function primitive.delete_if(call, given, version)
  local made, problem = attempt(call, given, version, build_delete)
  return made and true, problem
end

local function delete(call)
  local pinned, problem = pin.call(call)
  problem = problem or write.send(call, assert(write.new(call.coll.rules:update(pinned, "delete"))))
  if not (problem and problem.kind == "missed") then
    return problem
  elseif pin.is_needed(call) then
    return delete(call) -- Since the read, another document may have taken the key.
  end
  return conflict.with(call.coll, false)
end

---@param call mongo_occ.Single
---@param given any
---@return true?, mongo_occ.Failure?
function primitive.delete(call, given)
  local key, problem = read.key(given)
  if not key then
    return nil, problem
  end
  call.key, call.given = key, given
  return true, delete(call)
end

return primitive
