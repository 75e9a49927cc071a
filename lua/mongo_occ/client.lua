-- A client's public methods.

-- A success has no failure to return: see report.lua.
---@diagnostic disable: missing-return-value

local check = require("mongo_occ.check")
local collection = require("mongo_occ.collection")
local command = require("mongo_occ.io.command")
local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local cursor = require("mongo_occ.call.cursor")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local notice = require("mongo_occ.notice")
local observe = require("mongo_occ.observe")
local options = require("mongo_occ.options")
local report = require("mongo_occ.report")
local save_atomically = require("mongo_occ.call.save_atomically")
local stats = require("mongo_occ.stats")
local transact = require("mongo_occ.call.transact")

---@class mongo_occ.Client
---@field db? string The URI's database.
---@field hosts string As the URI lists them.
---@field defaults mongo_occ.Defaults
---@field host mongo_occ.Host
---@field pool any
---@field closed boolean
---@field counts mongo_occ.Counts
---@field failures table<mongo_occ.Kind, integer>
---@field on_call? fun(event: mongo_occ.CallEvent)
---@field on_notice? fun(notice: mongo_occ.Notice)
---@field starting table|false What `on_call` will be told of, until its call has begun.
---@field noticed number The process's count of notices, when it last looked for its own.
---@field fingerprints? string What the servers had named themselves by when it was closed.
---@field keeper? mongo_occ.Keeper Of its leases.
---@field end_dead_leases function For `store/leased.lua`: see `lease/expiry.lua`.
---@field lanes table<string, mongo_occ.Lane>
---@field constraints table<string, mongo_occ.Constraints> By the collection's `place`.
---@field may_block_loop? boolean Its calls block, and the program has not asked for that.
---@field leaderless_until? number
---@field cursors table<any, true> Weak: their handles.
---@field unique_keys table<string, true|table> Fields with a unique index, or its partial filter.
local Client = { __name = "mongo_occ.client" }
Client.__index = Client

local client = {}

---`connect` promises not to yield, and a function that `gsub` calls cannot.
local function tell_ignored(self, message)
  return message:gsub(".+", function()
    notice.tell(self, "ignored_option", message)
  end)
end

local function end_dead_leases(...)
  return require("mongo_occ.lease").end_dead(...)
end

---Makes a client, with no I/O and no yield.
---@param uri string? As from `os.getenv`; nil raises.
---@param opts? mongo_occ.ClientOptions
---@return mongo_occ.Client?, string?, mongo_occ.Failure
function client.connect(uri, opts)
  check.argument(uri, "string", "the URI")
  local given = check.options(opts, options.client)
  local adapter, threads, most =
    host.find(given.host), given.threads or 32, given.max_queue or 10000
  local pool, detail, hosts, ignored, read_level = core.pool(
    uri,
    threads,
    most,
    given.batch ~= false,
    adapter.shares_pools,
    given.on_notice,
    given.server_api
  )
  if not pool then
    return failure.results(failure.new("invalid", "the URI: " .. detail))
  end
  local self = {
    db = detail ~= "" and detail or nil,
    hosts = hosts,
    defaults = {
      timeout = given.timeout or options.DEFAULT_TIMEOUT,
      is_timeout_set = given.timeout ~= nil,
      linearizable = read_level == "linearizable" or nil,
    },
    host = adapter,
    pool = pool,
    closed = false,
    on_call = given.on_call,
    on_notice = given.on_notice,
    starting = false,
    noticed = 0,
    end_dead_leases = end_dead_leases,
    lanes = setmetatable({}, { __mode = "v" }), -- A killed caller's lane is collected.
    unique_keys = {},
    constraints = {},
    may_block_loop = not given.host and not adapter.event,
    cursors = setmetatable({}, { __mode = "k" }),
  }
  self.counts, self.failures = stats.counters(adapter.shares_pools and pool)
  setmetatable(self, Client)
  if self.on_call then
    observe.wrap(self)
  end
  for _, message in ipairs(ignored) do
    tell_ignored(self, message)
  end
  return self
end

local function check_self(self)
  if getmetatable(self) ~= Client then
    check.misuse("call a client's methods with a colon, as in client:collection(name)")
  end
end

local function begin(self, opts, rules)
  check_self(self)
  return context.begin(self, self.defaults, opts, rules)
end

---@param name string
---@param opts? mongo_occ.CollectionOptions
---@return mongo_occ.Collection
function Client:collection(name, opts)
  check_self(self)
  local coll = collection.new(self, name, opts)
  if self.on_call then
    observe.wrap(coll)
  end
  return coll
end

---The reply of any command, run in `opts.db`, the URI's database or "admin".
---A write command lists the statements that it refused under `writeErrors`.
---@param cmd table An `occ.ordered`, or a table with one key.
---@param opts? { db: string?, timeout: number? }
---@return table?, string?, mongo_occ.Failure
function Client:command(cmd, opts)
  local call = begin(self, opts, options.command)
  check.argument(cmd, "table", "the command")
  local db = call.opts.db or self.db or "admin"
  return report.results({ name = db, client = self }, nil, command.run(call, db, cmd))
end

---An iterator over the cursor that a command returns. It raises on failure.
---That includes a batch whose reply is lost, since asking again could skip one, and a tailable
---cursor that stays silent for `timeout`. Before Lua 5.4, call its `close` after a `break`.
---@param cmd table An `occ.ordered`, or a table with one key.
---@param opts? { db: string?, timeout: number?, int_keys: string[]? }
---@return mongo_occ.Cursor, nil, nil, mongo_occ.Cursor closing For the `for` of Lua 5.4.
function Client:cursor(cmd, opts)
  local call = begin(self, opts, options.cursor)
  check.argument(cmd, "table", "the command")
  local opened = cursor.open(call, call.opts.db or self.db or "admin", cmd)
  return opened, nil, nil, opened
end

---Saves held documents of any collections: all of them, or none.
---After `unknown`, the next save of any of them first finds out whether the transaction landed.
---@param docs table[]
---@param opts? mongo_occ.WriteOptions
---@return true?, string?, mongo_occ.Failure
function Client:save_atomically(docs, opts)
  local call = begin(self, opts, options.computed)
  docs = check.list(docs, "the documents")
  local failed = docs[1] and save_atomically.run(call, docs)
  if failed then
    return report.results(failed.coll, failed.given, nil, failed.problem)
  end
  return true
end

---Reads the documents, calls `fn(doc1, doc2, ...)`, and saves all of them or none.
--- - An entry that is only read is guarded by a write that is undone. Other programs' change
---   streams see both.
--- - A lost commit is repeated until the deadline. Then it is `unknown`, unless a receipt proves
---   it.
--- - Entries and further writes together are at most 5,000. A `once` key remembers 4 KiB of
---   inserted ids, or some 240 object ids; more is `invalid`.
--- - For a lease it returns `lease.doc`, whose unsaved edits commit too, and which it cannot
---   delete. If play changes the same paths while `fn` waits, `fn` runs again. The lease's saves
---   and its next trade wait for the outcome.
---@param entries table[] Leases, or `{ collection, key, create = table, if_match = text }`.
---@param fn fun(...: table): any, any
---@param opts? mongo_occ.TransactOptions
---@return table[]? docs
---@return mongo_occ.TransactInfo|string info Or the failure's message.
---@return mongo_occ.Failure
function Client:transact(entries, fn, opts)
  local call = begin(self, opts, options.transact)
  entries = check.list(entries, "the entries")
  check.argument(entries[1], "table", "the first entry")
  check.argument(fn, "function", "fn")
  ---@diagnostic disable-next-line: return-type-mismatch
  return transact.run(call, entries, fn)
end

---Renews, saves and hands over the leases that are due. A host with a loop does this by itself.
---In an outage, it can block for a sixth of `ttl`.
function Client:maintain()
  check_self(self)
  if self.keeper then
    require("mongo_occ.lease").maintain(self)
  end
end

---Saves and releases every lease of this client, in a few commands.
---@param opts? mongo_occ.CallOptions
---@return true?, string?, mongo_occ.Failure
function Client:release_all(opts)
  return require("mongo_occ.lease").release_all(begin(self, opts, options.call))
end

---@return mongo_occ.Stats
function Client:stats()
  check_self(self)
  return stats.read(self)
end

---Saves and releases the leases, then ends the calls in progress and frees the threads. Without
---leases it never waits. The client is closed whatever the result.
---It is `partial` if some lease failed. A call whose write was sent ends as `unknown`, and others
---as `closed`. The garbage collector closes a client that has no leases. Sessions end in the
---background; those of a process that exits at once, or whose write was in doubt, expire after 30
---minutes.
---@param opts? mongo_occ.CallOptions
---@return true?, string?, mongo_occ.Failure
function Client:close(opts)
  local call = begin(self, opts, options.call)
  local done, message, problem = true, nil, nil ---@type true?, string?, mongo_occ.Failure?
  if self.keeper and not self.closed then
    done, message, problem = require("mongo_occ.lease").close(call)
  end
  self.closed, self.fingerprints = true, self.fingerprints or self.pool:fingerprints()
  for handle in pairs(self.cursors) do
    handle:close()
  end
  self.pool:close()
  ---@diagnostic disable-next-line: return-type-mismatch
  return done, message, problem
end

function Client:__close()
  self:close()
end

return client
