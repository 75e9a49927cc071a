-- Every option: which calls take it, and what it may be.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")

---@class mongo_occ.CallOptions
---@field timeout? number Seconds for the whole call.

---@class mongo_occ.ReadOptions: mongo_occ.CallOptions
---Never answer from a primary that has been replaced. The URI's `readConcernLevel=linearizable`
---sets it too. `modify` pays for it only when it writes nothing or is combined.
---@field linearizable? boolean

---@class mongo_occ.Defaults: mongo_occ.ReadOptions
---@field is_timeout_set boolean The program has chosen it.

---@class mongo_occ.WriteOptions: mongo_occ.CallOptions
---@field while_leased? boolean Allows computing a write from a leased document's stored copy.

---@class mongo_occ.ClientOptions: mongo_occ.CallOptions
---@field host? string|mongo_occ.Host How calls wait: a host's name, or an adapter.
---@field threads? integer Operations in flight at once; 32.
---Operations waiting for a thread; 10000. Their wait counts against `timeout`. A `wait` or a stream
---does not count.
---@field max_queue? integer
---Whether waiting calls on one collection share commands; true. Under load a read waits about 1 ms
---for company, and a write 4 ms; up to 25 ms while the server is busy. A locked document holds the
---others up for a sixth of their `timeout`, and half a second at most. A write with less than 0.6 s
---left goes alone, and so does an `insert` through mongos.
---@field batch? boolean
---@field server_api? "1" The version of the API to declare, for a server that requires one.
---Hears of each call, after it. It also runs for calls that send nothing, such as `etag`, and for
---each page of an iterator. It does not run for `collection`, `stats`, `close`, `is_held`, a call
---that raises (iterators aside), background saves, or calls made inside it or `on_notice`.
---@field on_call? fun(event: mongo_occ.CallEvent)
---Gets what would otherwise go to the host's log. It cannot yield for `ignored_option`, which comes
---during `connect`. An idle client hears nothing of the primary or threads. Skynet services that
---share connections log one line between them, but each `on_notice` hears every notice, so set it
---in one.
---@field on_notice? fun(notice: mongo_occ.Notice)

---@class mongo_occ.RetryOptions: mongo_occ.ReadOptions
---A cap on attempts. A stale table takes a merging save two attempts. With one it is `exhausted`,
---and its next save merges first. A collection's cap does not hold for a lease's saves.
---@field attempts? integer
---The waits between attempts. By default a call waits up to 1 s after each of its first four
---conflicts, and then only after every sixth, so that it gets its turn.
---@field backoff? { base: number?, cap: number? }|fun(attempt: integer): number
---@field on_retry? fun(attempt: integer, failure: mongo_occ.Failure)

---@class mongo_occ.VersionOptions
---@field field? string "version".
---How the version advances; "counter".
--- - "counter": a merge takes one that has gone back, or 50 million ahead, for another document.
--- - "timestamp": each write is a `findAndModify`. Rarely the new version cannot be learned; the
---   table then has `timestamp(0, 0)`, and its next save is a `conflict`.
--- - "date": it can repeat if a document is made again within a millisecond, or if it ran ahead of
---   the clock.
---The server cannot compute the next date, or a timestamp in a pipeline. So `update` may then read
---first, and end as `exhausted`.
---@field type? "counter"|"timestamp"|"date"|"uuid"
---@field start? integer|"clock" A counter's first value; a random one, as with "clock".

---@class mongo_occ.MergeOptions: mongo_occ.ReadOptions
---Rules for paths that both sides changed. On a call, `false` turns the collection's merging off.
---Neither a rule's function nor `validate` may call the database.
---@field merge? boolean|table<string, string|function>
---@field otherwise? "mine"|"theirs" The side that wins where no rule settles a path.

---@class mongo_occ.SaveOptions: mongo_occ.MergeOptions, mongo_occ.RetryOptions
---@field while_leased? boolean As in `WriteOptions`.

---@class mongo_occ.RefreshOptions: mongo_occ.MergeOptions
---@field discard? boolean Drops the table's unsaved edits.
---@field assume? "landed"|"lost" What became of a save whose fate cannot be learned.

---@class mongo_occ.CollectionOptions: mongo_occ.SaveOptions
---@field validate? fun(doc: table): any, any Refuses a document with `nil, reason`.
---@field db? string
---@field version? mongo_occ.VersionOptions
---What a write must find unchanged; "changes". The order of fields, the types of numbers and the
---collation do not count.
--- - "changes": to change an array's item, the array must still have its length, and an item of up
---   to 1 KiB all its values. A delete requires the whole document. An old value that does not fit
---   16 MiB beside the write is left out. Of such a table it still tests the first 5,000 items,
---   down to six levels, but none whose name is empty, has a dot or starts with `$`.
--- - "document": the `*_if` calls and `fair` raise, and the old document and the write must fit 16
---   MiB together.
---After reopening a collection with another `guard` or `int_keys`, `refresh` each table before
---saving it.
---@field guard? "changes"|"version"|"document"
---How many commits each document remembers, to settle lost replies. At most 10,000; 16 is enough
---for one write a second. A writer with a smaller number trims the list. Every read carries it, at
---about 40 bytes a commit. Trimming logs all of it, so it first grows by an eighth, or to twice the
---number under calls that do not read. With `w` below majority, a receipt proves only that the
---primary has the write.
---@field receipts? integer
---Seconds that a `once` key is remembered; 30 days. A document holds about its last 32 keys. Once
---older ones have moved to `occ_once`, a new key costs one more read.
---@field once_for? number
---The paths of maps with integer keys. Up to 64, with `*` for any key or element. In
---`array_filters` and `$lookup`, write string keys.
---@field int_keys? string[]
---What paths hold, such as `{ at = "date" }`. Up to 64 paths. Where two match, the one with a name
---in place of `*` decides. The types are those of the collection that makes the call, wherever the
---table was read.
--- - A date drops digits past the millisecond. A decimal takes a number by its shortest digits, and
---   refuses "NaN" and "Infinity". A double must hold all of a value's digits.
--- - An `_id` that is declared anything but "object_id" must be given.
--- - A filter may write `tiers.price` for `tiers.*.price`, and a range on a number takes any
---   number. Filter by `$type` to find stored values of another type.
--- - An element that moves and changes in one save is known again only by its `_id` or `id`.
--- - A `$set` of `tiers.0.price` where `tiers` is missing stores a document, so start a list as
---   `{}`.
--- - In `aggregate`, a field has its type until a stage such as `$set` or `$group` makes it anew:
---   in `$match`, `$geoNear`'s query, `$bucket`'s boundaries, and comparisons with a constant.
--- - An update pipeline may also set a declared path to a constant, `$$NOW` or `$$REMOVE`.
---@field types? table<string, string>
---Fields that a held document adds to its filter. Without it, MongoDB 6.0 and 7.0 take batches one
---by one and refuse timestamp versions. With it, an `update_if` by `_id` alone shares no command,
---since it does not know its shard.
---@field shard_key? string|string[]
---How its filters and `where` keys compare text. It does not hold for a plain `_id`. Give a `scan`
---over text ids `{ locale = "simple" }` to keep it fast.
---@field collation? table
---Whether `modify` calls on one key share writes; true. Each function runs in its caller's
---coroutine, with its own result. Only counter versions share a write, and a change stream sees one
---event for it.
--- - With a schema validator, calls take turns and share no write. A change to a field of a unique
---   index is the last of its write. A client keeps those rules for ten seconds.
--- - A function that keeps others waiting for 0.25 s is dropped, and run again with twice the time.
---   A killed caller holds the others up for under half a second.
---@field combine? boolean
---Whether a `modify` that keeps losing gets a turn; false. It marks the document, and other fair
---calls wait for at most 1 s. The version still decides, so a writer that ignores the mark loses
---nothing.
---@field fair? boolean

---@class mongo_occ.TransactOptions: mongo_occ.RetryOptions, mongo_occ.WriteOptions
---@field once? string An idempotency key.
---@field fingerprint? string What must be the same in a repeat, such as the request's body.

---@class mongo_occ.ModifyManyOptions: mongo_occ.TransactOptions
---@field create? table The document to start from where there is none.

---@class mongo_occ.ModifyOptions: mongo_occ.ModifyManyOptions
---A held document: the first attempt skips the read. A call with `once` reads anyway. It changes
---this document, even if a `where` key matches another.
---@field from? table
---An HTTP If-Match header. It has a tag, a list of them, or `*`. It accepts the `W/` that nginx
---adds when it compresses.
---@field if_match? string

---@class mongo_occ.GetOptions: mongo_occ.ReadOptions
---@field fields? table A list of paths, or a projection. The result is not held.

---@class mongo_occ.QueryOptions: mongo_occ.ReadOptions
---@field collation? table
---@field hint? string|table An index's name or keys.

---@class mongo_occ.CountOptions: mongo_occ.QueryOptions
---@field limit? integer
---@field skip? integer

---@class mongo_occ.FindOptions: mongo_occ.CountOptions, mongo_occ.GetOptions
---@field sort? table An `occ.ordered`, or a table with one key.

---@class mongo_occ.ScanOptions: mongo_occ.QueryOptions, mongo_occ.GetOptions
---@field after? any Resume after this `_id`.

---@class mongo_occ.UpdateIfOptions: mongo_occ.WriteOptions
---@field array_filters? table[] The conditions of each `$[name]` in the update's paths.

---@class mongo_occ.FindAndModifyOptions: mongo_occ.UpdateIfOptions
---@field returning? "before"|"after"

---@class mongo_occ.UpdateOptions: mongo_occ.UpdateIfOptions
---@field returning? "before"|"after"|false With false it returns true, and can share a command.
---@field create? table The document to start from where there is none.
---@field once? string An idempotency key.
---@field fingerprint? string What must be the same in a repeat, such as the request's body.

---@class mongo_occ.UpdateManyOptions: mongo_occ.UpdateIfOptions
---@field collation? table
---@field hint? string|table

---@class mongo_occ.UpdateFirstOptions: mongo_occ.UpdateManyOptions, mongo_occ.FindAndModifyOptions
---@field sort? table An `occ.ordered`, or a table with one key.

---@class mongo_occ.IndexOptions: mongo_occ.CallOptions
---@field name? string
---@field unique? boolean
---@field sparse? boolean
---@field expireAfterSeconds? integer
---@field partialFilterExpression? table
---@field collation? table

---@class mongo_occ.AcquireOptions: mongo_occ.CallOptions
---@field create? table The document to start from where there is none.
---Seconds that the lease outlives its last renewal; 30. Each different `ttl` costs its own
---renewals.
---@field ttl? number
---Seconds between background saves; 10. With `false`, a failed release is still followed by a save,
---after a third of `ttl`.
---@field save_every? number|false
---@field hand_over? boolean Whether to ask the present holder, and wait; true.
---@field name? string What others see as the holder.
---Hears once why the lease has ended. It comes after the last save of a release, but before it in a
---hand-over or when nginx reloads or stops. While a Lua state closes, its loop has gone: calls
---block, and notices go to stderr.
---@field on_end? fun(lease: mongo_occ.Lease, why: "released"|"handed_over"|"lost"|"unsaveable")
---It may edit, and may not wait. It runs before each save or trade. `is_last` is true before each
---try at a release.
---@field on_save? fun(lease: mongo_occ.Lease, is_last: boolean)
---@field on_change? fun(lease: mongo_occ.Lease, paths: string[])
---Hears why a background save failed. Without it, that is a notice. After an outage it hears
---`lease_lost` if another has taken the document, or `unavailable` after five minutes.
---@field on_error? fun(lease: mongo_occ.Lease, failure: mongo_occ.Failure)

local options = {}

local function of_type(name)
  return {
    function(value)
      return type(value) == name
    end,
    "a " .. name,
  }
end

local function whole(least, most)
  return {
    function(value)
      return type(value) == "number" and value % 1 == 0 and value >= least and value <= most
    end,
    ("a whole number from %.0f to %.0f"):format(least, most),
  }
end

local function one_of(...)
  local names = { ... }
  return {
    function(value)
      for _, name in ipairs(names) do
        if value == name then
          return true
        end
      end
    end,
    'one of "' .. table.concat(names, '", "') .. '"',
  }
end

local function either(first, second)
  return {
    function(value)
      return first[1](value) or second[1](value)
    end,
    first[2] .. ", or " .. second[2],
  }
end

local FALSE = {
  function(value)
    return value == false
  end,
  "false",
}

local function nested(name, rules)
  return {
    function(value)
      return type(value) == "table" and check.options(value, rules, name .. ".")
    end,
    "a table",
  }
end

local function matching(pattern, words)
  return {
    function(value)
      local is_text = type(value) == "string" and core.encode({ [value] = true })
      return is_text and value:find(pattern)
    end,
    words,
  }
end

local function list_of(rule, most)
  return {
    function(value)
      local good = check.as_list(value) and #value <= most
      for i = 1, good and #value or 0 do
        good = good and rule[1](value[i])
      end
      return good
    end,
    "a list of them",
  }
end

local function extend(base, more)
  for name, rule in pairs(base) do
    more[name] = rule
  end
  return more
end

local STRING, TABLE, BOOLEAN = of_type("string"), of_type("table"), of_type("boolean")
local FUNCTION, NUMBER = of_type("function"), of_type("number")
local COUNT = whole(0, 2 ^ 53)
local PATH = matching("^[^$]", "a field's path")
local DATABASE = matching('^[^/\\. "$]+$', "a database's name")

local COLLATION = {
  function(value)
    return type(value) == "table" and type(value.locale) == "string" and core.encode(value)
  end,
  'a table such as { locale = "en", strength = 2 }',
}

local function at_least_zero(strictly)
  return {
    function(value)
      return type(value) == "number" and (value > 0 or value == 0 and not strictly)
    end,
    strictly and "a positive number of seconds" or "a number of seconds",
  }
end

local CENTURY = 100 * 366 * 86400

options.DEFAULT_TIMEOUT = 15
options.DEFAULT_ONCE_FOR = 30 * 86400

options.call = { timeout = at_least_zero(true) }

options.read = extend(options.call, { linearizable = BOOLEAN })

options.computed = extend(options.call, { while_leased = BOOLEAN })

options.filter = extend(options.call, { collation = COLLATION, hint = either(STRING, TABLE) })

options.client = extend(options.call, {
  host = either(STRING, TABLE),
  threads = whole(1, 4096),
  max_queue = whole(0, 2 ^ 31 - 1),
  batch = BOOLEAN,
  server_api = {
    function(value)
      return value == "1" or value == 1
    end,
    '"1"',
  },
  on_call = FUNCTION,
  on_notice = FUNCTION,
})

options.command = extend(options.call, { db = either(DATABASE, one_of("$external")) })
options.cursor = extend(options.command, { int_keys = TABLE })

local retrying = extend(options.call, {
  attempts = either(whole(1, 2 ^ 53), {
    function(value)
      return value == math.huge
    end,
    "math.huge",
  }),
  backoff = either(nested("backoff", { base = at_least_zero(), cap = at_least_zero() }), FUNCTION),
  on_retry = FUNCTION,
})

options.retry = retrying
options.transact = extend(
  retrying,
  { while_leased = BOOLEAN, once = STRING, fingerprint = STRING, linearizable = BOOLEAN }
)
options.modify_many = extend(options.transact, { create = TABLE })
options.modify = extend(options.modify_many, { from = TABLE, if_match = STRING })

local merging =
  extend(options.read, { merge = either(BOOLEAN, TABLE), otherwise = one_of("mine", "theirs") })

options.save = extend(retrying, extend(merging, { while_leased = BOOLEAN }))
options.refresh = extend(merging, { discard = BOOLEAN, assume = one_of("landed", "lost") })

options.collection = extend(options.save, {
  validate = FUNCTION,
  db = DATABASE,
  version = nested("version", {
    field = matching("^[^$.][^.]*$", "the name of a top-level field"),
    type = one_of("counter", "timestamp", "date", "uuid"),
    start = either(whole(0, 2 ^ 53), one_of("clock")),
  }),
  guard = one_of("changes", "version", "document"),
  receipts = whole(0, 10000),
  once_for = {
    function(value)
      return type(value) == "number" and value > 0 and value <= CENTURY
    end,
    "a positive number of seconds, up to 100 years",
  },
  int_keys = TABLE,
  types = TABLE,
  shard_key = either(PATH, list_of(PATH, 32)),
  combine = BOOLEAN,
  collation = COLLATION,
  fair = BOOLEAN,
  linearizable = BOOLEAN,
})

options.update_if = extend(options.computed, { array_filters = TABLE })
options.find_and_modify = extend(options.update_if, { returning = one_of("before", "after") })
options.update = extend(options.update_if, {
  returning = either(options.find_and_modify.returning, FALSE),
  create = TABLE,
  once = STRING,
  fingerprint = STRING,
})
options.update_many = extend(options.filter, { array_filters = TABLE, while_leased = BOOLEAN })
options.update_first = extend(options.filter, extend(options.find_and_modify, { sort = TABLE }))

options.get = extend(options.read, { fields = TABLE })
options.watch = extend(options.call, { after = STRING, documents = BOOLEAN })
options.query = extend(options.filter, { linearizable = BOOLEAN })
options.count = extend(options.query, { limit = COUNT, skip = COUNT })
options.find = extend(options.count, { sort = TABLE, fields = TABLE })

options.scan = extend(options.query, {
  fields = TABLE,
  after = {
    function()
      return true
    end,
    "an _id",
  },
})

options.index = extend(options.call, {
  name = STRING,
  unique = BOOLEAN,
  sparse = BOOLEAN,
  hidden = BOOLEAN,
  expireAfterSeconds = NUMBER,
  partialFilterExpression = TABLE,
  collation = TABLE,
  wildcardProjection = TABLE,
  weights = TABLE,
  default_language = STRING,
  language_override = STRING,
})

local function seconds_from(least)
  return {
    function(value)
      return type(value) == "number" and value >= least and value <= 86400
    end,
    ("from %g to 86400 seconds"):format(least),
  }
end

options.acquire = extend(options.call, {
  create = TABLE,
  ttl = seconds_from(0.1),
  save_every = either(seconds_from(0.01), FALSE),
  hand_over = BOOLEAN,
  name = matching(".", "text"),
  on_end = FUNCTION,
  on_save = FUNCTION,
  on_change = FUNCTION,
  on_error = FUNCTION,
})

return options
