-- A task's `once` key: whether a state has seen it, and the entry that records it.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")

---What is stored about a key. docs/formats.md gives the format.
---@class mongo_occ.OnceRecord
---@field expires? any A date. A key of 0.1.0 or 0.2.0 has none until it is archived.
---@field fingerprint? string
---@field entries? string|false False where it is not known.
---@field inserted? any Binary: the `_id`s that its transaction inserted.

---@class mongo_occ.Once
---@field key string
---@field fingerprint? string A digest.
---@field entries? string For several documents: a digest of their `_id`s, then one of their keys.
---@field lacks_document? boolean One of those keys finds nothing.
---@field now? number The server's time in milliseconds, at the earliest.
---@field archived? table<string, mongo_occ.OnceRecord> What it has found, by the record's `_id`.

local once = {}

local LONGEST_KEY, DIGEST_LENGTH = 256, 40
-- In bytes. A document holds some 32 keys, each with its own.
local MOST_INSERTED = 4096

---@param key string
---@param fingerprint? string
---@return mongo_occ.Once?, mongo_occ.Failure?
function once.new(key, fingerprint)
  if key == "" or #key > LONGEST_KEY or not core.encode({ once = key }) then
    return failure.invalid("a once key must be UTF-8 text of 1 to 256 bytes")
  end
  return { key = key, fingerprint = fingerprint and core.digest(fingerprint) }
end

local function add_to_entries(tasks, fields)
  local bytes = core.encode(fields)
  for _, task in ipairs(tasks) do
    task.once_entry = core.put_fields(task.once_entry, bytes)
  end
end

local function digest_of_set(names)
  -- By number, since the order of strings depends on the locale.
  table.sort(names, function(left, right)
    return tonumber(left:sub(1, 13), 16) < tonumber(right:sub(1, 13), 16)
  end)
  return core.digest(table.concat(names))
end

---Ties the key that a transaction's tasks share to their documents, in whatever order they come.
---@param tasks mongo_occ.Task[]
---@param states (mongo_occ.State|false)[]
function once.tie(tasks, states)
  if not tasks[2] then
    return
  end
  local shared, ids, keys = assert(tasks[1].once), {}, {}
  shared.lacks_document = false
  for i, task in ipairs(tasks) do
    local place, state = task.coll.place, states[i]
    keys[i] = core.digest(place .. (task.coll.scope or "") .. core.identity(task.key))
    ids[i] = state and core.digest(place .. core.identity(core.id_key(state))) or keys[i]
    shared.lacks_document = shared.lacks_document or not state
  end
  shared.entries = digest_of_set(ids) .. digest_of_set(keys)
  add_to_entries(tasks, { entries = shared.entries })
end

---Has the key of a transaction's tasks remember the `_id`s that it inserts, for a replay.
---@param tasks mongo_occ.Task[]
---@param ids any[]
---@return mongo_occ.Failure?
function once.note_inserted(tasks, ids)
  local bytes = ids[1] ~= nil and assert(core.encode({ ids = ids }))
  if bytes and #bytes > MOST_INSERTED then
    return failure.new(
      "invalid",
      "a once key remembers at most 4 KiB of inserted ids, or some 240 object ids; insert fewer"
    )
  elseif bytes then
    add_to_entries(tasks, { inserted = core.binary(bytes) })
  end
end

---@param record mongo_occ.OnceRecord
---@return any[] ids
function once.inserted(record)
  return record.inserted and core.decode(record.inserted.bytes).ids or core.array({})
end

---Compares the documents' `_id`s, or the callers' keys if a document has gone and so has no `_id`.
local function has_same_entries(self, recorded)
  local ours = self.entries
  if not (ours and recorded) then
    return ours == recorded or recorded == false
  end
  return ours:sub(1, DIGEST_LENGTH) == recorded:sub(1, DIGEST_LENGTH)
    or self.lacks_document and ours:sub(-DIGEST_LENGTH) == recorded:sub(-DIGEST_LENGTH)
end

---What the `_id`s of a document's archived keys start with. It covers the document's own `_id`, so
---that a copy which another program makes does not share later keys with it.
---@param state mongo_occ.State
---@param archive string
---@return string
function once.prefix(state, archive)
  return core.digest(archive .. core.identity(core.id_key(state))) .. " "
end

---The `_id` under which the archive would have the key, if the document has ever been trimmed.
---@param self mongo_occ.Once
---@param state mongo_occ.State
---@return string?
function once.archive_id(self, state)
  local archive = core.once_archive(state)
  return archive and once.prefix(state, archive) .. self.key
end

---@param record? mongo_occ.OnceRecord
---@param now number
---@return mongo_occ.OnceRecord?
function once.unless_expired(record, now)
  return record and not (record.expires and record.expires.ms <= now) and record or nil
end

---The key's record in the state, or among what has been found in that state's archive.
---@param self mongo_occ.Once
---@param state mongo_occ.State
---@return mongo_occ.OnceRecord?
function once.record(self, state)
  local entry = core.once_entry(state, self.key)
  return entry and once.unless_expired(core.decode(entry), self.now)
    or self.archived and self.archived[once.archive_id(self, state)]
end

---Whether a write with no version can record the key. Its filter also fails on an expired entry.
---@param self mongo_occ.Once
---@param state mongo_occ.State
---@return boolean
function once.is_absent(self, state)
  return not (core.once_entry(state, self.key) or once.record(self, state))
end

local function reused(how, cure)
  local message = "the once key has been used %s; %s"
  local problem = failure.new("invalid", message:format(how, cure))
  problem.reused = true
  return false, problem
end

---Whether the task is a repeat. `once/recall.lua` must have seen the state, or one that this
---process has made it from.
---@param self mongo_occ.Once
---@param state mongo_occ.State
---@return boolean
---@return mongo_occ.Failure? reused The key was used for something else.
function once.is_repeat(self, state)
  local record = once.record(self, state)
  if not record then
    return false
  elseif self.fingerprint and record.fingerprint and self.fingerprint ~= record.fingerprint then
    return reused("with another fingerprint", "give each request a key of its own")
  elseif not has_same_entries(self, record.entries) then
    return reused(
      "with other entries",
      "give each request a key of its own, and a repeat the same documents: return a row with a"
        .. " fresh id as occ.insert, not as an entry (see CHANGELOG.md)"
    )
  end
  return true
end

---@param self mongo_occ.Once
---@param expires number In milliseconds.
---@return string bson
function once.entry(self, expires)
  return (
    assert(core.encode({
      key = core.binary(self.key),
      expires = core.date_ms(math.ceil(expires)),
      fingerprint = self.fingerprint,
    }))
  )
end

return once
