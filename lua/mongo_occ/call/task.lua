-- Checks what a caller asks of one document, before any function runs.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local indexes = require("mongo_occ.call.indexes")
local markers = require("mongo_occ.markers")
local once = require("mongo_occ.store.once")
local read = require("mongo_occ.store.read")

local task = {}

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
local function content_to_create(coll, key, where, create)
  local content, message = core.encode(create, coll.layout)
  if not content then
    return failure.invalid("create: " .. message)
  end
  if where then
    local doc = core.decode(content)
    for path, value in pairs(where) do
      put(doc, path, value)
    end
    content = core.encode(doc, nil, content)
  elseif not has_id(content) then
    content = core.put_fields(content, key)
  end
  if not core.key_finds(key, content) then
    return failure.invalid("create disagrees with the key; leave the key's fields out of it")
  end
  return content
end

---Fills in a task that has its `coll` and `given`.
---@param call mongo_occ.Call
---@param self mongo_occ.Task
---@param opts { create: table?, once: string?, fingerprint: string?, if_match: string? }
---@return mongo_occ.Failure?
function task.prepare(call, self, opts)
  local coll, where = self.coll, markers.fields_of(self.given)
  local key, problem = read.key(self.given)
  if key and opts.once then
    self.once, problem = once.new(opts.once, opts.fingerprint)
  end
  if not key or problem then
    return problem
  elseif opts.if_match and core.if_match(opts.if_match, "") == nil then
    return failure.new("invalid", 'If-Match must be * or a list of quoted entity tags, such as "3"')
  end
  self.key, self.if_match = key, opts.if_match
  if opts.create then
    self.create, problem = content_to_create(coll, key, where, opts.create)
    problem = problem or where and indexes.require_unique(call, self) or nil
  end
  return problem
end

return task
