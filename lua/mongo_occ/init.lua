-- Optimistic concurrency control on MongoDB.

local client = require("mongo_occ.client")
local further = require("mongo_occ.call.further")
local markers = require("mongo_occ.markers")
local merge_patch = require("mongo_occ.store.merge_patch")
local pack = require("mongo_occ.pack")
local replacement = require("mongo_occ.store.replacement")
local retry = require("mongo_occ.call.retry")
local transact = require("mongo_occ.call.transact")
local values = require("mongo_occ.values")

---@class mongo_occ
local occ = {
  _VERSION = "0.3.0",

  connect = client.connect,
  where = markers.where,
  retry = retry.on_conflict,

  ALL = markers.ALL,
  DELETE = markers.DELETE,
  UNVERSIONED = markers.UNVERSIONED,
  replace = replacement.replace,
  delete = transact.delete,
  insert = further.insert,
  update = further.update,

  null = values.null,
  array = values.array,
  ordered = values.ordered,
  object_id = values.object_id,
  date = values.date,
  date_ms = values.date_ms,
  binary = values.binary,
  uuid = values.uuid,
  int64 = values.int64,
  double = values.double,
  decimal = values.decimal,
  timestamp = values.timestamp,
  regex = values.regex,
  parse = values.parse,
  pack = pack.pack,
  unpack = pack.unpack,
  encode = values.encode,
  decode = values.decode,
  to_json = values.to_json,
  from_json = values.from_json,
  to_plain = values.to_plain,
  merge_patch = merge_patch.apply,
}

return occ
