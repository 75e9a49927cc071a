-- A collection's public methods. Each checks its arguments and hands the work on.

-- A success has no failure to return: see report.lua.
---@diagnostic disable: missing-return-value

local check = require("mongo_occ.check")
local context = require("mongo_occ.call.context")
local failure = require("mongo_occ.failure")
local filtered = require("mongo_occ.call.filtered")
local get = require("mongo_occ.call.get")
local held = require("mongo_occ.store.held")
local indexes = require("mongo_occ.call.indexes")
local insert = require("mongo_occ.call.insert")
local markers = require("mongo_occ.markers")
local merge = require("mongo_occ.store.merge")
local modify = require("mongo_occ.call.modify")
local modify_many = require("mongo_occ.call.modify_many")
local options = require("mongo_occ.options")
local primitive = require("mongo_occ.call.primitive")
local query = require("mongo_occ.call.query")
local refresh = require("mongo_occ.call.refresh")
local report = require("mongo_occ.report")
local save = require("mongo_occ.call.save")
local scan = require("mongo_occ.call.scan")
local scope = require("mongo_occ.store.scope")
local settings = require("mongo_occ.settings")
local updates = require("mongo_occ.call.update")
local wait = require("mongo_occ.call.wait")
local watch = require("mongo_occ.call.watch")

---@class mongo_occ.Collection: mongo_occ.Settings
---@field scope? string The BSON of the paths and values that `scoped` has limited it to.
---@field whole? mongo_occ.Collection With a scope: the collection that has none.
---@field scoping mongo_occ.Scoping
local Collection = { __name = "mongo_occ.collection" }
Collection.__index = Collection

local collection = {}

---@param client mongo_occ.Client
---@param name string
---@param opts? mongo_occ.CollectionOptions
---@return mongo_occ.Collection
function collection.new(client, name, opts)
  local self = settings.read(client, name, opts) --[[@as mongo_occ.Collection]]
  self.scoping = scope.metatable(self, Collection)
  return setmetatable(self, Collection)
end

local function check_self(self)
  if getmetatable(self) ~= Collection then
    check.misuse("call a collection's methods with a colon, as in coll:get(key)")
  end
end

local function begin(self, opts, rules)
  check_self(self)
  return context.begin(self.client, self.defaults, opts, rules or options.call, self)
end

---A collection that has only the documents with these values, such as one tenant's.
---It raises if a value is nil, and is `invalid` if one cannot be stored or take its declared type.
--- - A value must be there exactly: "acme" matches neither "ACME" under a collation nor ["acme"],
---   and `occ.null` does not match a missing field. Numbers compare by value.
--- - No index serves a value that is a document, so scope by its paths. Without an index, another
---   tenant's value can make an `$expr` fail.
--- - A table keeps its scope, also when it is packed or saved through the whole collection. To the
---   scope, a document that has moved out is deleted, and a lease on it is lost.
---@param ... any Paths and values in turn.
---@return mongo_occ.Collection?, string?, mongo_occ.Failure
function Collection:scoped(...)
  check_self(self)
  local scoped, message = scope.of(self, ...)
  if not scoped then
    return report.failed(self, nil, failure.new("invalid", "the scope: " .. message))
  end
  return scoped
end

---The document with this key.
---@param key any An `_id`, or an `occ.where`.
---@param opts? mongo_occ.GetOptions
---@return table?, string?, mongo_occ.Failure
function Collection:get(key, opts)
  return report.results(self, key, get.one(begin(self, opts, options.get), key))
end

---The documents with these keys, in their order, with `false` for a missing one.
---@param list any[]
---@param opts? mongo_occ.GetOptions
---@return (table|false)[]?, string?, mongo_occ.Failure
function Collection:get_many(list, opts)
  local call = begin(self, opts, options.get)
  local docs, problem, culprit = get.many(call, check.list(list, "the keys"))
  return report.results(self, culprit and culprit.given, docs, problem)
end

---The documents that match a filter.
---@param filter? table
---@param opts? mongo_occ.FindOptions
---@return table[]?, string?, mongo_occ.Failure
function Collection:find(filter, opts)
  return report.results(self, nil, query.find(begin(self, opts, options.find), filter))
end

---An iterator over any number of documents, in `_id` order. It raises on failure.
---@param filter? table
---@param opts? mongo_occ.ScanOptions
---@return mongo_occ.Scan
function Collection:scan(filter, opts)
  return scan.open(begin(self, opts, options.scan), filter)
end

---The exact number of documents that match.
---It refuses `$near` and `$where`.
---@param filter? table
---@param opts? mongo_occ.CountOptions
---@return integer?, string?, mongo_occ.Failure
function Collection:count(filter, opts)
  return report.results(self, nil, query.count(begin(self, opts, options.count), filter))
end

---The different values at a path, among the documents that match.
---They must fit 16 MiB.
---@param path string
---@param filter? table
---@param opts? mongo_occ.QueryOptions
---@return any[]?, string?, mongo_occ.Failure
function Collection:distinct(path, filter, opts)
  local call = begin(self, opts, options.query)
  check.argument(path, "string", "the path")
  return report.results(self, nil, query.distinct(call, path, filter))
end

---The results of a pipeline that only reads. They are not held.
---@param pipeline table[]
---@param opts? mongo_occ.QueryOptions
---@return table[]?, string?, mongo_occ.Failure
function Collection:aggregate(pipeline, opts)
  return report.results(self, nil, query.aggregate(begin(self, opts, options.query), pipeline))
end

---Stores a new document, and returns it with its `_id` and first version.
---@param doc table
---@param opts? mongo_occ.CallOptions
---@return table?, string?, mongo_occ.Failure
function Collection:insert(doc, opts)
  local call = begin(self, opts)
  check.argument(doc, "table", "the document")
  ---@diagnostic disable-next-line: return-type-mismatch
  return insert.one(call, doc)
end

---Stores each new document on its own, in a few round trips, and returns them.
---It stores every one that it can.
---@param docs table[]
---@param opts? mongo_occ.CallOptions
---@return table[]?, string?, mongo_occ.Failure
function Collection:insert_many(docs, opts)
  ---@diagnostic disable-next-line: return-type-mismatch
  return insert.many(begin(self, opts), check.list(docs, "the documents"))
end

---Applies operators or a pipeline, whatever the version. Returns the document afterwards, or true
---with `returning = false`.
---For a leased document, the operators must fit the stored copy, and take at most 4 MiB. In the
---holder's table, `false`, null or an empty table that does not fit counts as missing. Any other
---such value, as text under `$inc`, makes its save a `conflict`. `$expr`, `$where`, `$text` and
---`$jsonSchema` count as testing every path.
---@param key any
---@param update table
---@param opts? mongo_occ.UpdateOptions
---@return any doc
---@return { created: boolean, replayed: boolean }|string? info Or the failure's message.
---@return mongo_occ.Failure
function Collection:update(key, update, opts)
  ---@diagnostic disable-next-line: return-type-mismatch
  return updates.by_key(begin(self, opts, options.update), key, update)
end

---As `update`, for the first match in `opts.sort` order.
---@param filter table
---@param update table
---@param opts? mongo_occ.UpdateFirstOptions
---@return table?, string?, mongo_occ.Failure
function Collection:update_first(filter, update, opts)
  ---@diagnostic disable-next-line: return-type-mismatch
  return updates.first(begin(self, opts, options.update_first), filter, update)
end

---Updates every match, and returns how many there were.
---It writes matches one by one, up to 100,000 of them or 64 MiB, where the server cannot compute
---their versions. That includes unversioned matches of a filter that could see a version (by name,
---`$$ROOT`, `$jsonSchema` or `$where`), and any unversioned document under a random filter or
---`$where`.
---Leased matches, up to 100,000, go one by one after the others. An update that needs the stored
---copy writes every match so, within a batch's limits, if one has ever been leased. If none has,
---and one is acquired meanwhile, it stops there and is `unknown`.
---@param filter table Not empty; `occ.ALL` means every document.
---@param update table
---@param opts? mongo_occ.UpdateManyOptions
---@return integer?, string?, mongo_occ.Failure
function Collection:update_many(filter, update, opts)
  local call = begin(self, opts, options.update_many)
  return report.results(self, nil, filtered.update(call, filter, update))
end

---Deletes the document, whatever its version.
---@param key any
---@param opts? mongo_occ.CallOptions
---@return true?, string?, mongo_occ.Failure
function Collection:delete(key, opts)
  return report.results(self, key, primitive.delete(begin(self, opts), key))
end

---Deletes every match, and returns how many there were.
---@param filter table Not empty; `occ.ALL` means every document.
---@param opts? { collation: table?, hint: string|table|nil, timeout: number? }
---@return integer?, string?, mongo_occ.Failure
function Collection:delete_many(filter, opts)
  return report.results(self, nil, filtered.delete(begin(self, opts, options.filter), filter))
end

---Creates an index, and returns its name.
---@param fields table An `occ.ordered`, or a table with one key.
---@param opts? mongo_occ.IndexOptions
---@return string?, string?, mongo_occ.Failure
function Collection:create_index(fields, opts)
  local call = begin(self, opts, options.index)
  check.argument(fields, "table", "the index's keys")
  return report.results(self, nil, indexes.create(call, fields))
end

---Applies operators or a pipeline if the document is at `version`. Returns the new version.
---@param key any
---@param version any
---@param update table
---@param opts? mongo_occ.UpdateIfOptions
---@return any, string?, mongo_occ.Failure
function Collection:update_if(key, version, update, opts)
  local call = begin(self, opts, options.update_if)
  return report.results(self, key, primitive.update_if(call, key, version, update))
end

---Replaces the document if it is at `version`. Returns the new version.
---It keeps `_id` and the fields of a `where` key, if `doc` lacks them.
---@param key any
---@param version any
---@param doc table
---@param opts? mongo_occ.WriteOptions
---@return any, string?, mongo_occ.Failure
function Collection:replace_if(key, version, doc, opts)
  local call = begin(self, opts, options.computed)
  return report.results(self, key, primitive.replace_if(call, key, version, doc))
end

---Deletes the document if it is at `version`.
---@param key any
---@param version any
---@param opts? mongo_occ.WriteOptions
---@return true?, string?, mongo_occ.Failure
function Collection:delete_if(key, version, opts)
  local call = begin(self, opts, options.computed)
  return report.results(self, key, primitive.delete_if(call, key, version))
end

---As `update_if`, but returns the document from before the write, or after it.
---@param key any
---@param version any
---@param update table
---@param opts? mongo_occ.FindAndModifyOptions
---@return table?, string?, mongo_occ.Failure
function Collection:find_and_modify_if(key, version, update, opts)
  local call = begin(self, opts, options.find_and_modify)
  return report.results(self, key, primitive.find_and_modify_if(call, key, version, update))
end

---Sends what changed since this table was read or last saved.
---@param doc table A document that the library returned.
---@param opts? mongo_occ.SaveOptions
---@return table?, string?, mongo_occ.Failure
function Collection:save(doc, opts)
  local item = save.each(begin(self, opts, options.save), { doc })[1]
  return report.results(self, item.given, doc, item.problem)
end

---Saves each document under its own guard, in a few round trips.
---An item whose `on_retry`, `backoff` or merge rule raises is `aborted`, with the error as
---`reason`. Tables count towards a batch's 256 MiB only by what they have grown; those past it are
---`invalid`, and keep their edits.
---Deletes, whole replacements and timestamp versions cost a command each, in any batch. Before
---MongoDB 8.0, so do the updates of a user without the right `insert` and, on a standalone or with
---`retryWrites=false`, those after one that fails.
---@param docs table[]
---@param opts? mongo_occ.SaveOptions
---@return true?, string?, mongo_occ.Failure
function Collection:save_many(docs, opts)
  local call = begin(self, opts, options.save)
  docs = check.list(docs, "the documents")
  return report.batch(self, save.each(call, docs, { keeps_errors = true }), true)
end

---The sorted paths at which a held table has unsaved edits.
---A path of more than 256 bytes stands for the fields under it.
---@param doc table
---@return string[]?, string?, mongo_occ.Failure
function Collection:changes(doc)
  begin(self)
  local state = held.record(doc, self, "inspect").state
  return report.results(self, doc._id, merge.changes(self, doc, state))
end

---Brings a held table up to the stored document, in place, and keeps its unsaved edits.
---@param doc table
---@param opts? mongo_occ.RefreshOptions
---@return table? doc
---@return string[]|string paths What other writers changed; or the failure's message.
---@return mongo_occ.Failure
function Collection:refresh(doc, opts)
  local item = refresh.run(begin(self, opts, options.refresh), doc)
  if item.problem then
    return report.failed(self, item.given, item.problem)
  end
  return doc, item.paths
end

---Reads the document, calls `fn(doc, attempt)`, saves, and starts again on a conflict.
---@param key any
---@param fn fun(doc: table, attempt: integer): any, any
---@param opts? mongo_occ.ModifyOptions
---@return table? doc
---@return mongo_occ.Info|string info Or the failure's message.
---@return mongo_occ.Failure
function Collection:modify(key, fn, opts)
  local call = begin(self, opts, options.modify)
  check.argument(fn, "function", "fn")
  ---@diagnostic disable-next-line: return-type-mismatch
  return modify.run(call, key, fn)
end

---As `modify`, for each key. Only the documents that conflicted are tried again.
---An error in `fn` reaches the caller if nothing was sent yet. In a retry, its item is `aborted`.
---@param list any[]
---@param fn fun(doc: table, attempt: integer): any, any
---@param opts? mongo_occ.ModifyManyOptions
---@return table[]?, string?, mongo_occ.Failure
function Collection:modify_many(list, fn, opts)
  local call = begin(self, opts, options.modify_many)
  list = check.list(list, "the keys")
  check.argument(fn, "function", "fn")
  return modify_many.run(call, list, fn)
end

---The document, as soon as its version is not `seen`. At `timeout` it is `unchanged`.
---A collection's stream has a thread and connections beyond `threads`, and ends two seconds after
---its last listener. Past 64 collections the streams take turns, and each further 64 can add 0.2 s.
---A poll reads 5,000 versions to a command. A sharded cluster is polled as well, since an idle
---shard can hold events back for ten seconds.
---@param key any
---@param seen any A version, an entity tag, or false for no document.
---@param opts? mongo_occ.ReadOptions
---@return table?, string?, mongo_occ.Failure
function Collection:wait(key, seen, opts)
  return report.results(self, key, wait.run(begin(self, opts, options.read), key, seen))
end

---A stream of the collection's changes, from now or from the token `after`.
---A slow reader delays no other: its backlog stays on the server. A turn's mark, a trim of `once`
---keys and a transaction's guard are not events. Taking or releasing a lease is an update with no
---paths. A document that moves into a scope has its events there from the move on.
---@param opts? { after: string?, documents: boolean?, timeout: number? }
---@return mongo_occ.Stream?, string?, mongo_occ.Failure
function Collection:watch(opts)
  return report.results(self, nil, watch.open(begin(self, opts, options.watch)))
end

---Takes a document's lease, so that this process alone keeps it in memory.
---A failure leaves no lease behind. An error in a callback is only a notice, and so is one in
---`on_retry` or `backoff` during a background save.
---@param key any
---@param opts? mongo_occ.AcquireOptions
---@return mongo_occ.Lease?, string?, mongo_occ.Failure
function Collection:acquire(key, opts)
  local call = begin(self, opts, options.acquire)
  return report.results(self, key, require("mongo_occ.lease").acquire(call, key))
end

---The tables that the document's leases could not save in the last 30 days, newest first.
---A table is also kept if the last save of a hand-over or `<close>` fails twice for good, or in any
---way for `ttl` seconds, or if it cannot be saved when the program ends. A `where` key finds only
---those of a document that exists.
---@param key any
---@param opts? mongo_occ.CallOptions
---@return table[]? tables
---@return mongo_occ.UnsavedInfo[]|string infos One for each; or the failure's message.
---@return mongo_occ.Failure
function Collection:unsaved(key, opts)
  local tables, detail = require("mongo_occ.lease").unsaved(begin(self, opts), key)
  if not tables then
    return report.failed(self, key, detail)
  end
  return tables, detail
end

---The name of who held the document's lease when this table was read, or nil.
---@param doc table
---@return string?
function Collection:holder(doc)
  check.argument(doc, "table", "the document")
  return require("mongo_occ.lease").holder(self, doc)
end

---The HTTP entity tag that `if_match` takes.
---@param doc_or_version any
---@return string?, string?, mongo_occ.Failure
function Collection:etag(doc_or_version)
  begin(self)
  local version = doc_or_version
  if type(version) == "table" and not rawequal(version, markers.UNVERSIONED) then
    local record = held.find(version)
    if record then
      held.check_scope(record, self)
      local tag, message = self.rules:etag(record.state)
      return report.results(self, version._id, tag, message and failure.new("invalid", message))
    end
    version = version[self.field] or markers.UNVERSIONED
  end
  return (self.rules:etag(primitive.encode_version(self, version)))
end

-- These can be given all three results of a call that failed, as in
-- coll:delete(occ.parse("object_id", text_from_a_url)). They return its failure.
for _, name in ipairs({ "get", "delete", "acquire", "insert" }) do
  local method = Collection[name]
  rawset(Collection, name, function(self, first, opts, malformed)
    if first == nil and failure.is(malformed) then
      return report.failed(self, nil, malformed)
    end
    return method(self, first, opts)
  end)
end

return collection
