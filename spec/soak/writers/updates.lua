-- The operations that write to a list of ids without a version.
local Writer = require "spec.soak.writers.writer"
local layout = require "spec.soak.layout"
local occ = require "mongo_occ"

local updates = {}

local function append(call)
  local longer = { ["$concatArrays"] = { "$ids", { call.id } } }
  return Writer.pick { { ["$push"] = { ids = call.id } }, { { ["$set"] = { ids = longer } } } }
end

local function filter_of(call)
  return { zone = layout.zone(call.keys[1]), name = call.keys[1] }
end

-- `send(coll, call, opts)` returns the document afterwards, true or a count.
local function operation(op, send, choose_keys)
  return function(writer, collection)
    local keys = choose_keys and choose_keys(writer)
    local call, coll, opts = writer:begin(writer:new_call(op, collection, keys))
    local result, _, failure = send(coll, call, opts)
    local doc = type(result) == "table" and result or nil
    writer:finish(call, result == 0 and { kind = "not_found" } or failure, { doc })
  end
end

local function update(coll, call, opts)
  return coll:update(layout.locate(call.collection, call.keys[1]), append(call), opts)
end

updates.update = operation("update", update)

local function update_returning_true(coll, call, opts)
  opts.returning = false
  return update(coll, call, opts)
end

updates.shared = operation("update", update_returning_true)

-- All callers choose the same document, so that one command has several updates of it.
updates.hot = operation("update_or_create", function(coll, call, opts)
  opts.create = layout.blank(call, call.keys[1])
  return update_returning_true(coll, call, opts)
end, function(writer)
  return writer.settings.keys and writer:keys(1) or { layout.key(writer.now(), 1) }
end)

updates.create = operation("update_or_create", function(coll, call, opts)
  opts.create = layout.blank(call, call.keys[1])
  return update(coll, call, opts)
end)

updates.first = operation("update_first", function(coll, call, opts)
  opts.sort = { _id = 1 }
  return coll:update_first(filter_of(call), append(call), opts)
end)

updates.many = operation("update_many", function(coll, call, opts)
  return coll:update_many(filter_of(call), append(call), opts)
end)

-- The checker must know what was deleted, so the whole list is a condition.
local function deletion(op, send)
  return function(writer, collection)
    local keys = writer:keys(1)
    local docs = writer:read(collection, keys)
    if docs then
      local call, coll, opts = writer:begin { op = op, collection = collection, keys = keys }
      writer:deleting(call, docs[1])
      local key = occ.where("_id", docs[1]._id, "zone", docs[1].zone, "ids", docs[1].ids)
      local result, _, failure = coll[send](coll, key, opts)
      writer:finish(call, result == 0 and { kind = "not_found" } or failure, docs)
    end
  end
end

updates.delete = deletion("delete_by_key", "delete")
updates.delete_many = deletion("delete_many", "delete_many")

return updates
