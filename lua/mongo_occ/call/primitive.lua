-- Writes that make one attempt: an insert, and those that are guarded by a version alone.

local check = require("mongo_occ.check")
local commit = require("mongo_occ.store.commit")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local keys = require("mongo_occ.store.keys")
local markers = require("mongo_occ.markers")
local read = require("mongo_occ.store.read")
local step = require("mongo_occ.store.step")

local primitive = {}

local IMMUTABLE_FIELD = 66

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
    local given = type(version) == "string" and "the string " .. keys.describe(version)
    check.misuse(
      "the version must be a %s or occ.UNVERSIONED, not %s",
      coll.version_type == "counter" and "whole number" or coll.version_type,
      given or version == core.null and "null" or tostring(version)
    )
  end
  return bytes
end

---@param coll mongo_occ.Collection
---@param doc table
---@param deadline number
---@return table? doc, mongo_occ.Failure? problem
---@return any id With a failure: the `_id`, which the caller needs to look into an `unknown`.
function primitive.insert(coll, doc, deadline)
  local state, message = core.encode(doc, coll.layout)
  if state then
    state, message = coll.rules:first(state)
  end
  if not state then
    return failure.invalid(message)
  end
  local write, problem = step.write(coll, false, state)
  problem = problem or commit.one(write --[[@as mongo_occ.Write]], deadline)
  if not write or problem then
    return nil, problem, core.decode(core.id_key(state))._id
  end
  return held.open(coll, write.result)
end

local function conflict(coll, key, deadline)
  local stored, problem = read.one(coll, key, deadline)
  coll.client.counts.conflicts = coll.client.counts.conflicts + (stored and 1 or 0)
  return problem or held.conflict(coll, stored --[[@as string|false]])
end

---`build(key, version)` makes the write. Returns it once it has landed.
local function attempt(coll, given, version, deadline, build)
  if coll.guards_document then
    check.misuse('a version alone cannot keep guard = "document"; use save or modify')
  end
  local version_bytes = primitive.encode_version(coll, version)
  local key, problem = keys.parse(given)
  local write
  if key then
    write, problem = build(key, version_bytes)
  end
  problem = problem or commit.one(write, deadline)
  if problem then
    return nil, problem.kind == "missed" and conflict(coll, key, deadline) or problem
  end
  return write
end

local function update(coll, given, version, operators, returning, deadline)
  check.argument(operators, "table", "the update")
  return attempt(coll, given, version, deadline, function(key, version_bytes)
    local bytes, message = core.encode_query(operators, coll.layout)
    if not bytes then
      return failure.invalid(message)
    end
    local write, problem = commit.prepare(
      coll,
      key,
      core.write_update_if(coll.rules, key.fields, version_bytes, bytes, returning)
    )
    if write then
      write.needs_reply = returning ~= nil
    end
    return write, problem
  end)
end

---@param coll mongo_occ.Collection
---@param given any
---@param version any
---@param operators table
---@param deadline number
---@return any version, mongo_occ.Failure?
function primitive.update_if(coll, given, version, operators, deadline)
  local write, problem = update(coll, given, version, operators, nil, deadline)
  return write and held.version(coll, write.result), problem
end

---@param coll mongo_occ.Collection
---@param given any
---@param version any
---@param operators table
---@param returning "before"|"after"
---@param deadline number
---@return table?, mongo_occ.Failure?
function primitive.find_and_modify_if(coll, given, version, operators, returning, deadline)
  local write, problem = update(coll, given, version, operators, returning, deadline)
  if not write then
    return nil, problem
  elseif not write.returned then
    return nil, failure.new("unknown", "the write landed, but its reply and document were lost")
  end
  return held.open(coll, write.returned)
end

---Only a plain replacement gets a timestamp, and it must bring the stored receipts along.
local function replace_after_reading(coll, key, version_bytes, doc, deadline)
  local stored, problem = read.one(coll, key, deadline)
  if not (stored and coll.rules:is_current(version_bytes, stored)) then
    return nil, problem or failure.missed()
  end
  local after
  after, problem = held.next_state(coll, doc, stored, { replaces = true, always = true })
  if not after then
    return nil, problem
  end
  return step.write(coll, stored, after)
end

---@param coll mongo_occ.Collection
---@param given any
---@param version any
---@param doc table
---@param deadline number
---@return any version, mongo_occ.Failure?
function primitive.replace_if(coll, given, version, doc, deadline)
  check.argument(doc, "table", "the replacement")
  local write, problem = attempt(coll, given, version, deadline, function(key, version_bytes)
    if coll.version_type == "timestamp" then
      return replace_after_reading(coll, key, version_bytes, doc, deadline)
    end
    local record = held.find(doc)
    local content, message = core.encode(doc, coll.layout, record and record.state)
    if not content then
      return failure.invalid(message)
    end
    return commit.prepare(
      coll,
      key,
      core.write_replace_if(coll.rules, key.fields, version_bytes, content)
    )
  end)
  if problem and problem.code == IMMUTABLE_FIELD then
    -- With a `where` key, only the server knows the `_id`.
    return failure.invalid(problem.message)
  end
  return write and held.version(coll, write.result), problem
end

---@param coll mongo_occ.Collection
---@param given any
---@param version any
---@param deadline number
---@return true?, mongo_occ.Failure?
function primitive.delete_if(coll, given, version, deadline)
  local write, problem = attempt(coll, given, version, deadline, function(key, version_bytes)
    return commit.prepare(coll, key, core.write_delete_if(coll.rules, key.fields, version_bytes))
  end)
  return write and true, problem
end

return primitive
