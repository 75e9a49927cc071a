-- What every operation needs: a client, new ids, a choice of documents, and the journal.
local journal = require "spec.soak.journal"
local layout = require "spec.soak.layout"
local occ = require "mongo_occ"
local sighting = require "spec.soak.sighting"

local Writer = {}
Writer.__index = Writer

local unpack = table.unpack or unpack

-- Most calls outlast an election. The short ones run out at every step of a call.
local TIMEOUTS = { 6, 6, 6, 6, 6, 6, 3, 3, 0.3, 0.02 }

function Writer.pick(list)
  return list[math.random(#list)]
end

-- `settings` come from spec.soak.fleet; `now` is the host's wall clock.
function Writer.new(settings, name, now, host)
  local self = setmetatable({ settings = settings, name = name, now = now, ids = 0 }, Writer)
  self.journal = journal.create(settings.directory .. "/" .. name)
  self.client = assert(occ.connect(settings.uri, { host = host }))
  self.collections = {}
  for collection, traits in pairs(layout.COLLECTIONS) do
    self.collections[collection] = self.client:collection(collection, {
      receipts = traits.receipts,
      version = traits.version,
      guard = traits.guard,
      shard_key = settings.shard_key,
    })
  end
  return self
end

function Writer:is_stopped()
  local file = io.open(self.settings.stop_file)
  return file and file:close()
end

function Writer:new_id()
  self.ids = self.ids + 1
  return self.name .. "." .. self.ids
end

-- The keys of `count` different documents of this second, unless its settings name some.
function Writer:keys(count)
  if self.settings.keys then
    return { unpack(self.settings.keys, 1, count) }
  end
  local slots = self.slots or layout.SLOTS
  local keys, time, first = {}, self.now(), math.random(slots)
  for i = 1, count do
    keys[i] = layout.key(time, (first + i) % slots + 1)
  end
  return keys
end

-- A write with a new id, on one document of this second unless `keys` says otherwise.
function Writer:new_call(op, collection, keys)
  return { op = op, id = self:new_id(), collection = collection, keys = keys or self:keys(1) }
end

-- Journals a call. Returns it, its collection, and options that hold its timeout.
function Writer:begin(call, timeout)
  timeout = timeout or self.settings.timeout or Writer.pick(TIMEOUTS)
  call.began = self.now()
  call.ran, call.deadline = call.began, call.began + timeout
  self.journal:before(call)
  return call, self.collections[call.collection], { timeout = timeout }
end

-- The change itself: appends the call's id to each document.
function Writer:append(call, ...)
  call.ran, call.origins = self.now(), {}
  for i, doc in ipairs { ... } do
    table.insert(doc.ids, call.id)
    call.origins[i], call.place = doc.ids[1], #doc.ids
  end
end

-- Journals what a call is about to delete, since nothing else will be left of it.
function Writer:deleting(call, doc)
  call.ran, call.deleting = self.now(), doc.ids
  self.journal:write(call, { "deleting" })
end

-- Journals the end of a call, from its failure or else the documents that it returned.
function Writer:finish(call, failure, docs)
  call.ended, call.outcome = self.now(), failure and failure.kind or "ok"
  call.message, self.last_outcome = failure and failure.message, call.outcome
  if failure and failure.detail then
    call.message = ("%s [%s]"):format(call.message, failure.detail)
  end
  if not failure then
    call.seen = {}
    for i, doc in ipairs(docs) do
      call.seen[i] = sighting.format(doc)
    end
  end
  self.journal:after(call)
end

-- The held documents, or nil unless all were read.
function Writer:read(collection, keys, timeout)
  local docs = {}
  for i, key in ipairs(keys) do
    local call, coll, opts =
      self:begin({ op = "get", collection = collection, keys = { key } }, timeout)
    local doc, _, failure = coll:get(layout.locate(collection, key), opts)
    self:finish(call, failure, { doc })
    if not doc then
      return nil
    end
    docs[i] = doc
  end
  return docs
end

return Writer
