-- A collection's public methods. Each checks its arguments and hands the work on.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local indexes = require("mongo_occ.call.indexes")
local keys = require("mongo_occ.store.keys")
local markers = require("mongo_occ.markers")
local modify = require("mongo_occ.call.modify")
local modify_many = require("mongo_occ.call.modify_many")
local options = require("mongo_occ.options")
local primitive = require("mongo_occ.call.primitive")
local query = require("mongo_occ.call.query")
local read = require("mongo_occ.store.read")
local report = require("mongo_occ.report")
local save = require("mongo_occ.call.save")
local settings = require("mongo_occ.settings")

---@class mongo_occ.Collection: mongo_occ.Settings
local Collection = { __name = "mongo_occ.collection" }
Collection.__index = Collection

local collection = {}

---@param client mongo_occ.Client
---@param name string
---@param opts? mongo_occ.CollectionOptions
---@return mongo_occ.Collection
function collection.new(client, name, opts)
  return setmetatable(settings.read(client, name, opts), Collection) --[[@as mongo_occ.Collection]]
end

local function timeout_of(self, opts, rules)
  if getmetatable(self) ~= Collection then
    check.misuse("call a collection's methods with a colon, as in coll:get(key)")
  end
  return check.options(opts, rules or options.call).timeout or self.defaults.timeout
end

local function deadline_of(self, opts, rules)
  return core.now() + timeout_of(self, opts, rules)
end

---The document with this key.
---@param key any An `_id`, or an `occ.where`.
---@param opts? mongo_occ.CallOptions
---@param malformed? mongo_occ.Failure Only ever the third result of a constructor.
---@return table?, string?, mongo_occ.Failure?
function Collection:get(key, opts, malformed)
  if key == nil and failure.is(malformed) then
    -- The results of a constructor, as in get(occ.object_id(text_from_a_url)).
    return report.results(self, nil, nil, malformed)
  end
  local deadline, parsed, problem = deadline_of(self, opts), keys.parse(key)
  local state
  if parsed then
    state, problem = read.one(self, parsed, deadline)
  end
  if state then
    return report.results(self, key, held.open(self, state))
  end
  return report.results(self, key, nil, problem or held.conflict(self, false))
end

---The documents with these keys, in their order, with `false` for a missing one.
---@param list any[]
---@param opts? mongo_occ.CallOptions
---@return (table|false)[]?, string?, mongo_occ.Failure?
function Collection:get_many(list, opts)
  local deadline, parsed = deadline_of(self, opts), {}
  list = check.list(list, "the keys")
  for i, key in ipairs(list) do
    local problem
    parsed[i], problem = keys.parse(key)
    if problem then
      return report.results(self, key, nil, problem)
    end
  end
  local states, problem, place = read.many(self, parsed, deadline)
  if not states then
    return report.results(self, place and list[place], nil, problem)
  end
  return report.results(self, nil, held.open_all(self, states))
end

---The documents that match a filter.
---@param filter? table
---@param opts? mongo_occ.FindOptions
---@return table[]?, string?, mongo_occ.Failure?
function Collection:find(filter, opts)
  local timeout = timeout_of(self, opts, options.find)
  check.argument(filter == nil and {} or filter, "table", "the filter")
  return report.results(self, nil, query.find(self, filter or {}, opts or {}, timeout))
end

---An iterator over any number of documents, in `_id` order. It raises on failure.
---@param filter? table
---@param opts? mongo_occ.ScanOptions
---@return fun(): table?
function Collection:scan(filter, opts)
  local timeout = timeout_of(self, opts, options.scan)
  check.argument(filter == nil and {} or filter, "table", "the filter")
  return query.scan(self, filter or {}, (opts or {}).after, timeout)
end

---Stores a new document, and returns it with its `_id` and first version.
---@param doc table
---@param opts? mongo_occ.CallOptions
---@return table?, string?, mongo_occ.Failure?
function Collection:insert(doc, opts)
  local deadline = deadline_of(self, opts)
  check.argument(doc, "table", "the document")
  local stored, problem, id = primitive.insert(self, doc, deadline)
  return report.results(self, id == nil and rawget(doc, "_id") or id, stored, problem)
end

---Creates an index, and returns its name.
---@param fields table An `occ.ordered`, or a table with one key.
---@param opts? mongo_occ.IndexOptions
---@return string?, string?, mongo_occ.Failure?
function Collection:create_index(fields, opts)
  local deadline = deadline_of(self, opts, options.index)
  check.argument(fields, "table", "the index's keys")
  return report.results(self, nil, indexes.create(self, fields, opts or {}, deadline))
end

---Applies update operators if the document is at `version`. Returns the new version.
---@param key any
---@param version any
---@param update table
---@param opts? mongo_occ.CallOptions
---@return any, string?, mongo_occ.Failure?
function Collection:update_if(key, version, update, opts)
  local deadline = deadline_of(self, opts)
  return report.results(self, key, primitive.update_if(self, key, version, update, deadline))
end

---Replaces the document if it is at `version`. Returns the new version.
---@param key any
---@param version any
---@param doc table
---@param opts? mongo_occ.CallOptions
---@return any, string?, mongo_occ.Failure?
function Collection:replace_if(key, version, doc, opts)
  local deadline = deadline_of(self, opts)
  return report.results(self, key, primitive.replace_if(self, key, version, doc, deadline))
end

---Deletes the document if it is at `version`.
---@param key any
---@param version any
---@param opts? mongo_occ.CallOptions
---@return true?, string?, mongo_occ.Failure?
function Collection:delete_if(key, version, opts)
  local deadline = deadline_of(self, opts)
  return report.results(self, key, primitive.delete_if(self, key, version, deadline))
end

---As `update_if`, but returns the document from before the write, or after it.
---@param key any
---@param version any
---@param update table
---@param opts? { returning: "before"|"after"|nil, timeout: number? }
---@return table?, string?, mongo_occ.Failure?
function Collection:find_and_modify_if(key, version, update, opts)
  local deadline = deadline_of(self, opts, options.find_and_modify)
  local returning = opts and opts.returning or "before"
  local doc, problem = primitive.find_and_modify_if(self, key, version, update, returning, deadline)
  return report.results(self, key, doc, problem)
end

---Sends what changed since this table was read or last saved.
---@param doc table A document that the library returned.
---@param opts? mongo_occ.CallOptions
---@return table?, string?, mongo_occ.Failure?
function Collection:save(doc, opts)
  local deadline = deadline_of(self, opts)
  check.argument(doc, "table", "the document")
  local problem = save.each(self, { doc }, deadline)[1]
  return report.results(self, doc._id, doc, problem)
end

---Saves each document under its own guard, in a few round trips.
---@param docs table[]
---@param opts? mongo_occ.CallOptions
---@return true?, string?, mongo_occ.Failure?
function Collection:save_many(docs, opts)
  local deadline = deadline_of(self, opts)
  docs = check.list(docs, "the documents")
  local problems, ids = save.each(self, docs, deadline), {}
  for i in pairs(problems) do
    ids[i] = docs[i]._id
  end
  local partial = report.partial(self, ids, docs, problems, #docs)
  if partial then
    return failure.results(partial)
  end
  return true
end

---Reads the document, calls `fn(doc, attempt)`, saves, and starts again on a conflict.
---@param key any
---@param fn fun(doc: table, attempt: integer): any, any
---@param opts? mongo_occ.ModifyOptions
---@return table? doc
---@return mongo_occ.Info|string info Or the failure's message.
---@return mongo_occ.Failure?
function Collection:modify(key, fn, opts)
  timeout_of(self)
  check.argument(fn, "function", "fn")
  local doc, info = modify.run(self, key, fn, check.options(opts, options.modify))
  if not doc then
    return failure.results(info --[[@as mongo_occ.Failure]])
  end
  return doc, info --[[@as mongo_occ.Info]]
end

---As `modify`, for each key. Only the documents that conflicted are tried again.
---@param list any[]
---@param fn fun(doc: table, attempt: integer): any, any
---@param opts? mongo_occ.ModifyManyOptions
---@return table[]?, string?, mongo_occ.Failure?
function Collection:modify_many(list, fn, opts)
  timeout_of(self)
  list = check.list(list, "the keys")
  check.argument(fn, "function", "fn")
  local docs, problem = modify_many.run(self, list, fn, check.options(opts, options.modify_many))
  if problem then
    return failure.results(problem)
  end
  return docs
end

---The HTTP entity tag that `if_match` takes.
---@param doc_or_version any
---@return string?, string?, mongo_occ.Failure?
function Collection:etag(doc_or_version)
  timeout_of(self)
  local version = doc_or_version
  if type(version) == "table" and not rawequal(version, markers.UNVERSIONED) then
    local record = held.find(version)
    if record then
      local tag, message = self.rules:etag(record.state)
      return report.results(self, version._id, tag, message and failure.new("invalid", message))
    end
    version = version[self.field] or markers.UNVERSIONED
  end
  return (self.rules:etag(primitive.encode_version(self, version)))
end

return collection
