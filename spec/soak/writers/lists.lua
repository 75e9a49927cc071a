-- The operations on lists of ids: one for each way in which the library writes.
local Writer = require "spec.soak.writers.writer"
local held = require "spec.soak.writers.held"
local layout = require "spec.soak.layout"
local occ = require "mongo_occ"

local lists = {}

local function key_of(call)
  return layout.locate(call.collection, call.keys[1])
end

local function content(doc)
  return { name = doc.name, zone = doc.zone, ids = doc.ids }
end

local function push(call)
  return { ["$push"] = { ids = call.id } }
end

-- `verdict(doc)` gives what the function returns. `more` are further options.
local function modify(writer, call, more, verdict)
  local _, coll, opts = writer:begin(call)
  for name, value in pairs(more) do
    opts[name] = value
  end
  local doc, info, failure = coll:modify(key_of(call), function(doc)
    writer:append(call, doc)
    return not verdict or verdict(doc)
  end, opts)
  call.replayed = doc and info.replayed
  writer:finish(call, failure, { doc })
  return doc
end

function lists.modify(writer, collection)
  modify(writer, writer:new_call("modify", collection), {})
end

function lists.create(writer, collection)
  local call = writer:new_call("create", collection)
  modify(writer, call, { create = layout.blank(call, call.keys[1]) })
end

function lists.replace(writer, collection)
  modify(writer, writer:new_call("replace", collection), {}, function(doc)
    return occ.replace(content(doc))
  end)
end

function lists.decline(writer, collection)
  modify(writer, writer:new_call("decline", collection), {}, function()
    return false
  end)
end

function lists.from(writer, collection)
  local call = writer:new_call("from", collection)
  local docs = writer:read(collection, call.keys)
  if docs then
    modify(writer, call, { from = docs[1] })
  end
end

-- These documents last long enough for their oldest keys to move to the archive.
local ONCE_SECONDS, ONCE_KEYS = 20, 150

-- All writers draw on the same keys, and repeat a call that failed, whatever its failure.
function lists.once(writer, collection)
  local key = layout.key(writer.now() / ONCE_SECONDS, layout.MIDDLE_ZONE)
  local id = ("once.%s.%s.%d"):format(collection, key, math.random(ONCE_KEYS))
  for _ = 1, 2 do
    local call = { op = "once", id = id, collection = collection, keys = { key } }
    if modify(writer, call, { once = id, fingerprint = id, create = layout.blank(call, key) }) then
      return
    end
  end
end

function lists.insert(writer, collection)
  local call, coll, opts = writer:begin(writer:new_call("insert", collection))
  local doc = layout.blank(call, call.keys[1])
  writer:append(call, doc)
  local stored, _, failure = coll:insert(doc, opts)
  writer:finish(call, failure, { stored })
end

-- Reads a document, and has `send(coll, call, doc, opts)` write at its version. That returns the
-- library's results, with the document as it now is in the first place.
local function at_version(op, send)
  return function(writer, collection)
    local call = writer:new_call(op, collection)
    local doc = (writer:read(collection, call.keys) or {})[1]
    if doc then
      local _, coll, opts = writer:begin(call)
      writer:append(call, doc)
      local written, _, failure = send(coll, call, doc, opts)
      writer:finish(call, failure, { written })
    end
  end
end

local function with_version(doc, version, ...)
  return { version = version, ids = doc.ids }, ...
end

lists.update_if = at_version("update_if", function(coll, call, doc, opts)
  return with_version(doc, coll:update_if(key_of(call), doc.version, push(call), opts))
end)

lists.replace_if = at_version("replace_if", function(coll, call, doc, opts)
  return with_version(doc, coll:replace_if(key_of(call), doc.version, content(doc), opts))
end)

lists.find_and_modify_if = at_version("find_and_modify_if", function(coll, call, doc, opts)
  opts.returning = Writer.pick { "before", "after" }
  local found, _, failure = coll:find_and_modify_if(key_of(call), doc.version, push(call), opts)
  if found and opts.returning == "before" then
    table.insert(found.ids, call.id)
    found.version = nil
  end
  return found, nil, failure
end)

function lists.delete(writer, collection)
  local call, coll, opts =
    writer:begin { op = "delete", collection = collection, keys = writer:keys(1) }
  local doc, _, failure = coll:modify(key_of(call), function(doc)
    writer:deleting(call, doc)
    return occ.DELETE
  end, opts)
  writer:finish(call, failure, { doc })
end

function lists.delete_if(writer, collection)
  local keys = writer:keys(1)
  local docs = writer:read(collection, keys)
  if docs then
    local call, coll, opts = writer:begin { op = "delete_if", collection = collection, keys = keys }
    writer:deleting(call, docs[1])
    local _, _, failure = coll:delete_if(key_of(call), docs[1].version, opts)
    writer:finish(call, failure, docs)
  end
end

-- Another program, which leaves the version alone.
function lists.outsider(writer, collection)
  local call = writer:new_call("outsider", collection)
  call.raw = true
  local _, _, opts = writer:begin(call)
  -- A standalone can acknowledge a majority write before it is in the journal.
  local key, durable =
    call.keys[1], { w = writer.settings.standalone and 1 or "majority", j = true }
  local updates = { { q = { _id = key, zone = layout.zone(key) }, u = push(call) } }
  local command = occ.ordered("update", collection, "updates", updates, "writeConcern", durable)
  local reply, message = writer.client:command(command, opts)
  if not reply or reply.writeErrors or reply.writeConcernError then
    writer:finish(call, { kind = "unknown", message = message })
  else
    writer:finish(call, reply.n == 0 and { kind = "not_found" } or nil, {})
  end
end

-- A table is saved twice, so that the second save rests on what the first left in it.
function lists.save(writer, collection)
  local keys = writer:keys(1)
  local docs = writer:read(collection, keys)
  local function save(opts)
    return (select(3, writer.collections[collection]:save(docs[1], opts)))
  end
  for _ = 1, 2 do
    if not (docs and held.save(writer, writer:new_call("save", collection, keys), docs, save)) then
      return
    end
  end
end

local function begin_batch(writer, op, collection, keys, timeout)
  local calls, opts = {}, { timeout = timeout }
  for i, key in ipairs(keys) do
    calls[i] = writer:new_call(op, collection, { key })
    calls[i].part = i > 1
    opts = select(3, writer:begin(calls[i], opts.timeout))
  end
  return calls, opts
end

local function item_failure(failure, i)
  if failure and failure.kind == "partial" then
    return failure.items[i] or nil
  end
  return failure
end

local function finish_batch(writer, calls, failure, docs)
  docs = failure and failure.docs or docs
  for i, call in ipairs(calls) do
    writer:finish(call, item_failure(failure, i), docs and { docs[i] })
  end
end

function lists.insert_many(writer, collection)
  local calls, opts = begin_batch(writer, "insert", collection, writer:keys(3))
  local new = {}
  for i, call in ipairs(calls) do
    new[i] = layout.blank(call, call.keys[1])
    writer:append(call, new[i])
  end
  local docs, _, failure = writer.collections[collection]:insert_many(new, opts)
  finish_batch(writer, calls, failure, docs)
end

function lists.modify_many(writer, collection)
  local calls, opts = begin_batch(writer, "modify_many", collection, writer:keys(3))
  local keys, by_name = {}, {}
  for i, call in ipairs(calls) do
    keys[i], by_name[call.keys[1]] = key_of(call), call
  end
  local docs, _, failure = writer.collections[collection]:modify_many(keys, function(doc)
    writer:append(by_name[doc.name], doc)
  end, opts)
  finish_batch(writer, calls, failure, docs)
end

function lists.save_many(writer, collection)
  local coll, keys = writer.collections[collection], writer:keys(3)
  local docs = writer:read(collection, keys)
  if not docs then
    return
  end
  local calls, opts = begin_batch(writer, "save_many", collection, keys, held.first_timeout())
  for i, call in ipairs(calls) do
    writer:append(call, docs[i])
  end
  local _, _, failure = coll:save_many(docs, opts)
  finish_batch(writer, calls, failure, docs)
  for i, call in ipairs(calls) do
    held.settle(writer, call, { docs[i] }, function(again)
      return item_failure((select(3, coll:save_many({ docs[i] }, again))), 1)
    end)
  end
end

return lists
