-- One record for each table that the library hands out, and one gate for what may be done with it.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local lasting = require("mongo_occ.lasting")
local markers = require("mongo_occ.markers")

---A whole document as it is stored, or would be: with `_id`, version and receipts.
---@class mongo_occ.State: userdata

---@alias mongo_occ.TableKind
---| "held" # A whole document that a call has returned.
---| "argument" # One that a caller's function was given. It is held once its call succeeds.
---| "entry" # The same, while a function of `transact` runs.
---| "unstored" # What `update` returns from before it creates a document.
---| "fields" # Part of a document, read with that option.
---| "aggregate" # What a pipeline made.

---It must not refer to its table: LuaJIT would never collect the two.
---@class mongo_occ.Record
---@field kind mongo_occ.TableKind
---@field coll mongo_occ.Collection Of an unpacked table: its names, layout and `cluster` alone.
---@field state mongo_occ.State What is stored, as far as this table knows.
---@field key? string|mongo_occ.State Of an argument: the key whose fields a replacement keeps.
---@field is_deleted? boolean Of an entry: `occ.delete` was called on it.
---@field write? mongo_occ.Write A save that is in flight, or ended unknown.
---@field owner? mongo_occ.Owner What has a say in its saves.
---@field shared? "copies"|"owner" Who may save its packed edits: any one copy, or only its owner.
---@field is_behind? boolean Its last merging save ran out of attempts, so the next merges first.
---@field checked_for? string Other hosts than its own, which were found to be the same cluster.

local held = {}

---@type table<table, mongo_occ.Record>
local records = lasting("records", setmetatable({}, { __mode = "k" }))

---The tables that `occ.merge_patch` or `occ.replace` could not edit. They may be in a document,
---and so have no record. `field` is the one that a later patch must have; false if none will do.
---@type table<table, { message: string, field: any }>
held.failed_edits = setmetatable({}, { __mode = "k" })

local NOT_RETURNED =
  "this table is not a document that the library returned; use insert or replace_if"
local UNSTORED = "this table is what update started a new document from, and was never stored"
local NOT_WHOLE = "a table from fields or aggregate is not held; get the whole document"

-- For each use of a table: true for the kinds that allow it, or why not. `other` is for the rest,
-- and for the program's own tables.
local USES = {
  save = {
    held = true,
    unstored = UNSTORED,
    fields = NOT_WHOLE,
    aggregate = NOT_WHOLE,
    other = NOT_RETURNED,
  },
  inspect = {
    held = true,
    argument = true,
    entry = true,
    unstored = UNSTORED,
    fields = NOT_WHOLE,
    aggregate = NOT_WHOLE,
    other = NOT_RETURNED,
  },
  delete = {
    entry = true,
    other = "occ.delete takes an argument of transact's function; in modify, return occ.DELETE",
  },
  overwrite = {
    argument = true,
    entry = true,
    other = "occ.replace(doc, new) takes an argument of the function of transact or modify",
  },
  replace = {
    fields = "this table was read with fields, so as a replacement it would drop the others;"
      .. " get the whole document, or use $set",
    other = true,
  },
}
USES.refresh = USES.save

local PARTS = { fields = { kind = "fields" }, aggregate = { kind = "aggregate" } }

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
---@param kind? mongo_occ.TableKind "held".
---@return table doc
function held.hold(coll, doc, state, kind)
  records[doc] = { kind = kind or "held", coll = coll, state = state }
  return doc
end

---A new table for a state.
---@param coll mongo_occ.Collection
---@param state mongo_occ.State
---@param kind? mongo_occ.TableKind "held".
---@return table?, mongo_occ.Failure?
function held.open(coll, state, kind)
  local doc, problem = held.decode(coll, state)
  return doc and held.hold(coll, doc, state, kind), problem
end

---Records a table that is no whole document. It keeps no state, since it can never be saved.
---@param doc table
---@param kind "fields"|"aggregate"
---@return table doc
function held.part(doc, kind)
  records[doc] = PARTS[kind]
  return doc
end

local Value = getmetatable(core.double(0))

---@param value any
---@return boolean
function held.is_boxed_number(value)
  return getmetatable(value) == Value and (value.type == "int64" or value.type == "double")
end

---A table's top-level boxed numbers. A copy must keep them, or they would take the stored type.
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
---@param call mongo_occ.Call
---@param states (mongo_occ.State|false)[]
---@param open fun(call: mongo_occ.Call, state: mongo_occ.State): table?, mongo_occ.Failure?
---@return (table|false)[]?, mongo_occ.Failure?
function held.open_all(call, states, open)
  local docs, problem = {}, nil
  for i, state in ipairs(states) do
    host.breathe(call.client.host)
    docs[i] = false
    if state then
      docs[i], problem = open(call, state)
    end
    if problem then
      return nil, problem
    end
  end
  return core.array(docs)
end

---The record of a table, if it is of that kind.
---@param doc any
---@param kind? mongo_occ.TableKind "held".
---@return mongo_occ.Record?
function held.find(doc, kind)
  local record = records[doc]
  return record and record.kind == (kind or "held") and record or nil
end

---@param record mongo_occ.Record
---@param coll mongo_occ.Collection
function held.check_scope(record, coll)
  if coll.scope and not coll.rules:in_scope(record.state) then
    check.misuse("this document belongs to another scope; use the one that it was read through")
  end
end

---The gate: raises unless the table allows this use, through that collection if one is given.
---@param doc any
---@param coll? mongo_occ.Collection
---@param use? "save"|"refresh"|"inspect"|"delete"|"overwrite"|"replace" "save".
---@return mongo_occ.Record record Nil for the program's own table, where the use allows one.
function held.record(doc, coll, use)
  check.argument(doc, "table", use == "replace" and "the replacement" or "the document")
  local record, answers = records[doc], USES[use or "save"]
  local answer = record and answers[record.kind] or answers.other
  if answer ~= true then
    check.misuse(answer --[[@as string]])
  elseif coll and record.coll.place ~= coll.place then
    check.misuse("this document is from %s, not from %s", record.coll.name, coll.name)
  elseif coll and record.coll.field ~= coll.field then
    check.misuse("this document was read with another version field; save it where it was read")
  elseif coll and record.coll.reading ~= coll.reading and use ~= "refresh" then
    check.misuse(
      "this document was read with another version, guard or int_keys;"
        .. " refresh(doc) moves it to this collection, with its edits"
    )
  elseif coll then
    held.check_scope(record, coll)
  end
  return record
end

---The failure for a write of a document in which an edit has failed, since the program may not have
---noticed. It is given only once.
---@param doc any
---@return mongo_occ.Failure?
function held.take_failed_edit(doc)
  local failed = held.failed_edits
  if next(failed) == nil or type(doc) ~= "table" then
    return nil
  end
  local tables, seen, found = { doc }, { [doc] = true }, nil
  for _, inner in ipairs(tables) do
    found, failed[inner] = found or failed[inner], nil
    for _, value in next, inner do
      if type(value) == "table" and not seen[value] then
        tables[#tables + 1], seen[value] = value, true
      end
    end
  end
  return found and failure.new("invalid", found.message)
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
