-- A collection's options, checked and put in the forms that its calls use.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local merge = require("mongo_occ.store.merge")
local options = require("mongo_occ.options")
local types = require("mongo_occ.types")

---@class mongo_occ.Settings
---@field client mongo_occ.Client
---@field name string
---@field db string
---@field place string BSON: the database and the name.
---@field settings string BSON: all that guards a write. Collections with the same share lanes.
---@field reading string The options that a held document depends on.
---@field rules any
---@field layout any
---@field id_type? string What `types` declares for `_id`.
---@field field string The version's.
---@field version_type string
---@field guards_document boolean
---@field receipts integer
---@field once_for number
---@field shard_fields? string[]
---@field combines boolean
---@field cluster? string In place of `client`, for an unpacked table: where it was read.
---@field merge_rules? mongo_occ.MergeRule[]
---@field validate? fun(doc: table): any, any
---@field defaults mongo_occ.CollectionOptions
---@field fair? boolean

local settings = {}

local RECEIPTS_FIELD = "_occ"

-- The collections that are in use, each with the number of its opening.
local opened, openings = setmetatable({}, { __mode = "k" }), 0

local function check_version(version, field, version_type)
  if field == "_id" or field == RECEIPTS_FIELD then
    check.misuse('the version cannot be kept in "%s"', field)
  elseif version.start and version_type ~= "counter" then
    check.misuse("only a counter has a start")
  end
end

---@param client mongo_occ.Client
---@param name string
---@param given? mongo_occ.CollectionOptions
---@return mongo_occ.Settings
function settings.read(client, name, given)
  check.argument(name, "string", "the collection's name")
  local opts = check.options(given, options.collection)
  local db, version = opts.db or client.db, opts.version or {}
  if not db then
    check.misuse("no database: name one in the URI, or pass the option db")
  end
  local place = core.encode({ db = db, collection = name })
  if not place or name == "" or name:find("$", 1, true) or name:find("\0", 1, true) then
    check.misuse("a collection's name must be text with no $ in it")
  end
  local field, version_type = version.field or "version", version.type or "counter"
  check_version(version, field, version_type)
  if opts.fair and opts.guard == "document" then
    check.misuse('fair cannot go with guard = "document": marking a turn would trip that guard')
  end
  local declared =
    types.read(opts.types, opts.int_keys, { [field] = true, [RECEIPTS_FIELD] = true })

  local self = {
    client = client,
    name = name,
    db = db,
    place = place,
    layout = core.layout(opts.int_keys, RECEIPTS_FIELD, declared),
    id_type = declared and declared._id,
    field = field,
    version_type = version_type,
    guards_document = opts.guard == "document",
    receipts = opts.receipts or 0,
    once_for = opts.once_for or options.DEFAULT_ONCE_FOR,
    shard_fields = type(opts.shard_key) == "string" and { opts.shard_key } or opts.shard_key,
    combines = opts.combine ~= false,
    merge_rules = opts.merge and merge.compile(opts.merge, field) or nil,
    validate = opts.validate,
    fair = opts.fair,
    defaults = {
      otherwise = opts.otherwise,
      timeout = opts.timeout or client.defaults.timeout,
      is_timeout_set = opts.timeout ~= nil or client.defaults.is_timeout_set,
      attempts = opts.attempts,
      backoff = opts.backoff,
      on_retry = opts.on_retry,
      linearizable = opts.linearizable == nil and client.defaults.linearizable or opts.linearizable,
      collation = opts.collation,
      while_leased = opts.while_leased,
    },
  }
  self.settings = assert(core.encode({
    db = db,
    collection = name,
    field = field,
    type = version_type,
    start = version.start ~= "clock" and version.start or nil,
    guard = opts.guard or "changes",
    receipts = self.receipts,
    has_id_type = self.id_type and true,
    needs_id = self.id_type and self.id_type ~= "object_id" or nil,
    where_options = opts.collation and { collation = opts.collation },
    shard_fields = self.shard_fields,
  }))
  self.reading = core.encode({
    field = field,
    type = version_type,
    guards_document = self.guards_document,
    int_keys = opts.int_keys,
  })
  self.rules = core.rules(self.settings)
  openings = openings + 1
  opened[self] = openings
  return self
end

---The client's newest collection that can save a table from `source`.
---@param client mongo_occ.Client
---@param source { place: string, reading: string }
---@return mongo_occ.Collection?
function settings.opened(client, source)
  local newest
  for coll, number in pairs(opened) do
    if coll.client == client and coll.place == source.place and coll.reading == source.reading then
      newest = newest and opened[newest] > number and newest or coll
    end
  end
  return newest
end

return settings
