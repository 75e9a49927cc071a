-- Checks what a caller asks of one document, before any function runs.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local indexes = require("mongo_occ.call.indexes")
local keys = require("mongo_occ.store.keys")

local task = {}

local LONGEST_ONCE_KEY = 256

local function check_once(once)
  if once == "" or #once > LONGEST_ONCE_KEY or not core.encode({ once = once }) then
    return failure.new("invalid", "a once key must be UTF-8 text of 1 to 256 bytes")
  end
end

---Puts a value at a dotted path, unless another is there.
local function put(doc, path, value)
  local name, rest = path:match("^([^.]*)%.(.*)$")
  if name then
    doc[name] = doc[name] == nil and {} or doc[name]
    if type(doc[name]) == "table" then
      put(doc[name], rest, value)
    end
  elseif doc[path] == nil then
    doc[path] = value
  end
end

local function has_id(content)
  return core.field_names(core.id_key(content))[1] ~= nil
end

---The content of a new document: the caller's, with the key's fields.
local function content_to_create(coll, key, create)
  local content, message = core.encode(create, coll.layout)
  if not content then
    return failure.invalid("create: " .. message)
  end
  if key.where then
    local doc = core.decode(content)
    for path, value in pairs(key.where) do
      put(doc, path, value)
    end
    content = core.encode(doc, nil, content)
  elseif not has_id(content) then
    content = core.put_fields(content, key.fields)
  end
  if not keys.finds(key, content) then
    return failure.invalid("create disagrees with the key; leave the key's fields out of it")
  end
  return content
end

---@param coll mongo_occ.Collection
---@param given any The key.
---@param opts { create: table?, once: string?, if_match: string? }
---@param deadline number
---@return mongo_occ.Task?, mongo_occ.Failure?
function task.new(coll, given, opts, deadline)
  if opts.once and coll.receipts == 0 then
    check.misuse("once needs receipts; open the collection with { receipts = N }")
  end
  local key, problem = keys.parse(given)
  problem = problem or opts.once and check_once(opts.once) or nil
  if not key or problem then
    return nil, problem
  elseif opts.if_match and core.if_match(opts.if_match, "") == nil then
    return failure.invalid('If-Match must be * or a list of quoted entity tags, such as "3"')
  end
  local create
  if opts.create then
    create, problem = content_to_create(coll, key, opts.create)
    if create and key.where and not has_id(create) then
      problem = indexes.require_unique(coll, key, deadline)
    end
  end
  if problem then
    return nil, problem
  end
  return {
    coll = coll,
    given = given,
    key = key,
    create = create,
    once = opts.once,
    if_match = opts.if_match,
  }
end

return task
