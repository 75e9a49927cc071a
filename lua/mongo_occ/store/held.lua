-- Held documents: the tables that the library has returned, and the state that each came from.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local markers = require("mongo_occ.markers")

---It must not refer to its table: LuaJIT would never collect the two.
---@class mongo_occ.Record
---@field coll mongo_occ.Collection
---@field state string What is stored, as far as this table knows.
---@field write? mongo_occ.Write A save that is in flight, or ended unknown.
---@field turn? mongo_occ.Turn The save that has the table now.

local held = {}

---@type table<table, mongo_occ.Record>
local records = setmetatable({}, { __mode = "k" })

---@param coll mongo_occ.Collection
---@param state string
---@return table?, mongo_occ.Failure?
function held.decode(coll, state)
  local doc, message = core.decode(state, coll.layout)
  if not doc then
    return failure.invalid(message)
  end
  return doc
end

---@param coll mongo_occ.Collection
---@param doc table
---@param state string
---@return table doc
function held.hold(coll, doc, state)
  records[doc] = { coll = coll, state = state }
  return doc
end

---A new held table.
---@param coll mongo_occ.Collection
---@param state string
---@return table?, mongo_occ.Failure?
function held.open(coll, state)
  local doc, problem = held.decode(coll, state)
  return doc and held.hold(coll, doc, state), problem
end

---New held tables for a list of states, with `false` left as it is.
---@param coll mongo_occ.Collection
---@param states (string|false)[]
---@return (table|false)[]?, mongo_occ.Failure?
function held.open_all(coll, states)
  local docs, problem = {}, nil
  for i, state in ipairs(states) do
    docs[i] = false
    if state then
      docs[i], problem = held.open(coll, state)
    end
    if problem then
      return nil, problem
    end
  end
  return core.array(docs)
end

---@param doc any
---@return mongo_occ.Record?
function held.find(doc)
  return records[doc]
end

---Raises unless the library returned this table, from that collection if one is given.
---@param doc any
---@param coll? mongo_occ.Collection
---@return mongo_occ.Record
function held.record(doc, coll)
  check.argument(doc, "table", "the document")
  local record = records[doc]
  if not record then
    check.misuse("this table is not a document that the library returned; use insert or replace_if")
  elseif coll and record.coll.place ~= coll.place then
    check.misuse("this document is from %s, not from %s", record.coll.name, coll.name)
  elseif coll and record.coll.reading ~= coll.reading then
    check.misuse("this document was read with another version, guard or int_keys")
  end
  return record
end

---@param coll mongo_occ.Collection
---@param state string
---@return any version
function held.version(coll, state)
  local version = assert(coll.rules:version(state))
  if type(version) == "string" then
    version = core.decode(version)[coll.field]
  end
  return version == core.null and markers.UNVERSIONED or version
end

local PLAIN = {}

---The state that a table's content would make: `false` if that is no change.
---@param coll mongo_occ.Collection
---@param doc table
---@param state string
---@param how? { replaces: boolean?, creates: boolean?, always: boolean?, once: string? }
---@return string|false|nil, mongo_occ.Failure?
function held.next_state(coll, doc, state, how)
  local content, message = core.encode(doc, coll.layout, state)
  local after
  if content then
    how = how or PLAIN
    after, message =
      coll.rules:next(state, content, how.replaces, how.creates, how.always, how.once)
  end
  return after, after == nil and failure.new("invalid", message) or nil
end

---Why a guarded write missed, given what is stored now.
---@param coll mongo_occ.Collection
---@param stored string|false
---@return mongo_occ.Failure
function held.conflict(coll, stored)
  if not stored then
    return failure.new("not_found", "no such document")
  end
  local readable, message = coll.rules:version(stored)
  if not readable then
    return failure.new("invalid", message)
  end
  local version = held.version(coll, stored)
  local shown = type(version) == "number" and math.abs(version) > 1e9 and ("%.0f"):format(version)
  local problem = failure.new(
    "conflict",
    ("conflict: the stored document differs, and is at version %s"):format(
      shown or tostring(version)
    )
  )
  problem.current = held.open(coll, stored)
  return problem
end

return held
