-- Held documents: the tables that the library has returned, and the state that each came from.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local lasting = require("mongo_occ.lasting")
local markers = require("mongo_occ.markers")

---A whole document as it is stored, or would be: with `_id`, version and receipts.
---@class mongo_occ.State: userdata

---It must not refer to its table: LuaJIT would never collect the two.
---@class mongo_occ.Record
---@field coll mongo_occ.Collection Of an unpacked table: its names, layout and `origin` alone.
---@field state mongo_occ.State What is stored, as far as this table knows.
---@field write? mongo_occ.Write A save that is in flight, or ended unknown.
---@field fence? mongo_occ.Fence Of the lease that it is under, or was.
---@field shared? "copies"|"lease" Who may save its packed edits: any one copy, or only a lease.
---@field is_behind? boolean Its last merging save ran out of attempts, so the next merges first.
---@field checked_for? string Other hosts than its own, which were found to be the same cluster.

local held = {}

---@type table<table, mongo_occ.Record>
local records = lasting("records", setmetatable({}, { __mode = "k" }))
local parts = lasting("parts", setmetatable({}, { __mode = "k" }))

---@param coll mongo_occ.Collection
---@param state mongo_occ.State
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
---@param state mongo_occ.State
---@return table doc
function held.hold(coll, doc, state)
  records[doc] = { coll = coll, state = state }
  return doc
end

---A new held table.
---@param coll mongo_occ.Collection
---@param state mongo_occ.State
---@return table?, mongo_occ.Failure?
function held.open(coll, state)
  local doc, problem = held.decode(coll, state)
  return doc and held.hold(coll, doc, state), problem
end

---A table that is not a whole document, and so is not held.
---@param coll mongo_occ.Collection
---@param state mongo_occ.State
---@param is_selection? boolean It was read with `fields`, and is not what a pipeline made.
---@return table?, mongo_occ.Failure?
function held.open_part(coll, state, is_selection)
  local doc, problem = held.decode(coll, state)
  if doc then
    parts[doc] = is_selection and "fields" or "aggregate"
  end
  return doc, problem
end

---@param doc table
---@return boolean
function held.is_selection(doc)
  return parts[doc] == "fields"
end

---@param doc table
---@return table doc
function held.mark_selection(doc)
  parts[doc] = "fields"
  return doc
end

local Value = getmetatable(core.double(0))

---@param value any
---@return boolean
function held.is_boxed_number(value)
  return getmetatable(value) == Value and (value.type == "int64" or value.type == "double")
end

---At the top level a number takes the type that is stored, unless it is boxed. Copies need these.
---@param doc table
---@return table<string, mongo_occ.Number>
function held.boxed_numbers(doc)
  local boxes = {}
  for name, value in check.pairs(doc) do
    if held.is_boxed_number(value) then
      boxes[name] = value
    end
  end
  return boxes
end

---New tables for a list of states, with `false` left as it is.
---@param source any What `open` takes: the collection, or the call.
---@param states (mongo_occ.State|false)[]
---@param open? function In place of `held.open`.
---@return (table|false)[]?, mongo_occ.Failure?
function held.open_all(source, states, open)
  local docs, problem = {}, nil
  for i, state in ipairs(states) do
    host.breathe(source.client.host)
    docs[i] = false
    if state then
      docs[i], problem = (open or held.open)(source, state)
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
---@param adapts? boolean The caller can move the table to another guard or `int_keys`.
---@return mongo_occ.Record
function held.record(doc, coll, adapts)
  check.argument(doc, "table", "the document")
  local record = records[doc]
  if not record and parts[doc] then
    check.misuse("a table from fields or aggregate is not held; get the whole document")
  elseif not record then
    check.misuse("this table is not a document that the library returned; use insert or replace_if")
  elseif coll and record.coll.place ~= coll.place then
    check.misuse("this document is from %s, not from %s", record.coll.name, coll.name)
  elseif coll and record.coll.field ~= coll.field then
    check.misuse("this document was read with another version field; save it where it was read")
  elseif coll and record.coll.reading ~= coll.reading and not adapts then
    check.misuse(
      "this document was read with another version, guard or int_keys;"
        .. " refresh(doc) moves it to this collection, with its edits"
    )
  end
  return record
end

---The state of each table that a caller's function has been given, which is not held yet.
---@type table<table, mongo_occ.State>
held.lent = setmetatable({}, { __mode = "k" })

---The state that a table came from, whether it is held or only lent.
---@param doc any
---@param coll mongo_occ.Collection
---@return mongo_occ.State
function held.source(doc, coll)
  return not records[doc] and held.lent[doc] or held.record(doc, coll).state
end

---@param coll mongo_occ.Collection
---@param state mongo_occ.State
---@return any version
function held.version(coll, state)
  local version = assert(coll.rules:version(state))
  if type(version) == "string" then
    version = core.decode(version)[coll.field]
  end
  return version == core.null and markers.UNVERSIONED or version
end

return held
