-- One document's part in a call. Every key that a caller gives is checked and encoded here.

local check = require("mongo_occ.check")
local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local indexes = require("mongo_occ.call.indexes")
local markers = require("mongo_occ.markers")
local once = require("mongo_occ.store.once")

---@class mongo_occ.Task: mongo_occ.Target
---@field given? any The key, as the caller wrote it.
---@field where? table<string, any> Its paths and values, if it is an `occ.where`.
---@field fn? function
---@field create? string The content of the document to start from.
---@field if_match? string
---@field while_leased? boolean It may be computed from the stored copy of a leased document.
---@field once? mongo_occ.Once
---@field once_entry? string The BSON that records that key.
---@field archive? mongo_occ.Archive Where its old keys are.
---@field unseen_rivals? integer How often its key was taken, and then found free.
---@field proposal? mongo_occ.Proposal What its function last came to.
---@field doc? table Its result.
---@field problem? mongo_occ.Failure Why it has failed, or its last attempt has.

local task = {}

---The content of a new document: the caller's, with the fields of the key and of the scope.
local function content_to_create(coll, key, create)
  local content, message = core.encode(create, coll.layout)
  if content then
    content, message = core.convert(coll.rules:with_key(content, key), coll.layout, "document")
  end
  if not content then
    return failure.invalid("create: " .. message)
  elseif not core.key_finds(key, content) then
    return failure.invalid("create disagrees with the key; leave the key's fields out of it")
  end
  return content
end

---@return mongo_occ.Failure?
local function encode_key(self)
  local key, message = core.encode(self.where or { _id = self.given })
  if key then
    key, message = core.convert(key, self.coll.layout, "key")
  end
  message = message or core.key_fault(key)
  self.key = key
  return message and failure.new("invalid", message)
end

---@return mongo_occ.Failure?
local function take_options(call, self, opts)
  local problem
  if opts.once then
    self.once, problem = once.new(opts.once, opts.fingerprint)
  end
  if problem then
    return problem
  elseif opts.if_match and core.if_match(opts.if_match, "") == nil then
    return failure.new("invalid", 'If-Match must be * or a list of quoted entity tags, such as "3"')
  end
  self.if_match = opts.if_match
  if opts.create then
    self.create, problem = content_to_create(self.coll, self.key, opts.create)
    problem = problem or self.where and indexes.require_unique(call, self) or nil
  end
  return problem
end

---A task that has a `problem` cannot be attempted.
---@param call mongo_occ.Call
---@param coll mongo_occ.Collection
---@param given any An `_id`, or an `occ.where`.
---@param opts? { create: table?, once: string?, fingerprint: string?, if_match: string? }
---@param fn? function
---@return mongo_occ.Task
function task.new(call, coll, given, opts, fn)
  if given == nil then
    check.misuse("the key is nil; occ.parse gives nil for bad text")
  end
  local where = type(given) == "table" and markers.fields_of(given) or nil
  local self = { coll = coll, given = given, where = where, fn = fn }
  self.while_leased = context.while_leased(call, coll)
  self.problem = encode_key(self) or opts and take_options(call, self, opts)
  return self
end

return task
