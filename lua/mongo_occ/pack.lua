-- Values as strings, for skynet.call and ngx.shared. C does the bytes. This file turns held tables
-- and markers into plain lists and back. The format is a stored one: see docs/formats.md.

-- A success has no failure to return: see report.lua.
---@diagnostic disable: missing-return-value

local check = require("mongo_occ.check")
local cluster = require("mongo_occ.store.cluster")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local markers = require("mongo_occ.markers")

local pack = {}

local CONSTANTS = { ALL = markers.ALL, DELETE = markers.DELETE, UNVERSIONED = markers.UNVERSIONED }

---@param source table A collection, or what an earlier `unpack` put in its place.
---@return string
local function cluster_of(source)
  local client = source.client
  if not client then
    return source.cluster
  end
  return client.pool and cluster.of(client) or ""
end

---@param doc table
---@param record mongo_occ.Record
---@param sharing mongo_occ.Record[] Gets the record, if a copy may now save its edits.
---@return table?, string?
local function flatten_held(doc, record, sharing)
  local source, state, owner = record.coll, record.state, record.owner
  -- An owner saves at any time. The copy is for reading, and is what it would have been before.
  local is_owned = record.shared == "owner" or owner and not owner:refusal(state)
  if record.write and not is_owned then
    return nil, "a save of this document is in flight or in doubt; save it first, then pack it"
  end
  local content, message = core.encode(doc, source.layout, state)
  if not content then
    return nil, message
  end
  local edits = not core.is_unedited(content, state, source.layout) and content
  sharing[#sharing + 1] = edits and not is_owned and record or nil
  return {
    "held",
    cluster_of(source),
    source.place,
    source.name,
    source.reading,
    source.field,
    state,
    edits,
    edits and held.boxed_numbers(doc),
    edits and is_owned or nil,
    source.scope,
  }
end

---@param value table
---@param sharing mongo_occ.Record[]
---@return table? list Nil for an ordinary table.
---@return string? message
local function flatten(value, sharing)
  local record = held.find(value)
  if record then
    return flatten_held(value, record, sharing)
  elseif not markers.is(value) then
    return nil
  end
  for name, constant in pairs(CONSTANTS) do
    if rawequal(value, constant) then
      return { name }
    end
  end
  local fields, replacement = markers.fields_of(value), markers.replacement(value)
  return fields and { "where", fields } or replacement and { "replace", replacement } or nil
end

---@param reading string
---@return any layout Nil if it is malformed.
local function layout_of(reading)
  local options = core.decode(reading, nil, "outside")
  local ok, layout = pcall(core.layout, options and options.int_keys, "_occ")
  return options and ok and layout or nil
end

local function is_bson(bytes)
  return type(bytes) == "string" and core.decode(bytes, nil, "outside") ~= nil
end

---@param list table
---@return table? doc
local function revive_held(list)
  for i = 2, 7 do
    if type(list[i]) ~= "string" then
      return nil
    end
  end
  local source = {
    cluster = list[2],
    place = list[3],
    name = list[4],
    reading = list[5],
    field = list[6],
    layout = layout_of(list[5]),
    scope = list[11],
  }
  if source.scope ~= nil and not is_bson(source.scope) then
    return nil
  end
  local state, edits, boxes = core.unpack_state(list[7]), list[8], list[9] or {}
  if not (source.layout and state and type(edits or "") == "string" and type(boxes) == "table") then
    return nil
  end
  local doc = core.decode(edits or state, source.layout)
  for name, box in pairs(boxes) do
    if not (doc and doc[name] ~= nil and held.is_boxed_number(box)) then
      return nil
    end
    doc[name] = box
  end
  if doc then
    held.hold(source --[[@as any]], doc, state)
    held.record(doc).shared = edits and (list[10] and "owner" or "copies") or nil
  end
  return doc
end

---@param list any From outside.
---@return table? value Nil if the list is malformed.
local function revive(list)
  if type(list) ~= "table" then
    return nil
  end
  local kind, content = list[1], list[2]
  if kind == "held" then
    return revive_held(list)
  elseif type(content) ~= "table" then
    return CONSTANTS[kind]
  elseif kind == "where" then
    return next(content) ~= nil and markers.where_fields(content) or nil
  elseif kind == "fields" then
    return held.part(content, "fields")
  end
  return kind == "replace" and markers.replace(content) or nil
end

---@return any, string?, mongo_occ.Failure
local function results(succeeded, result)
  if succeeded then
    return result
  end
  return failure.results(failure.new("invalid", result))
end

---Any value, key or list of documents as a string. A held table stays held, with its edits.
---It is `invalid` past 256 MiB or 200 levels, for functions and cycles, and for a table whose save
---is under way or `unknown`. Once one copy has saved the edits, the others are a `conflict` until
---`refresh` discards theirs. Only a lease can save its table's edits.
---@param value any
---@return string?, string?, mongo_occ.Failure
function pack.pack(value)
  local sharing, wrapped = {}, nil
  local succeeded, result = core.pack(value, function(special)
    if held.find(special, "fields") then
      -- It comes by twice: for its list, and then in that list as an ordinary table.
      wrapped = not wrapped
      return wrapped and { "fields", special } or nil
    end
    return flatten(special, sharing)
  end)
  for _, record in ipairs(succeeded and sharing or {}) do
    record.shared = "copies"
  end
  return results(succeeded, result)
end

---The value that `occ.pack` made these bytes of, in this Lua state or another.
---@param bytes string
---@return any, string?, mongo_occ.Failure
function pack.unpack(bytes)
  check.argument(bytes, "string", "the argument of occ.unpack")
  return results(core.unpack(bytes, revive))
end

return pack
