-- A task's `once` key: whether a state has seen it, and the entry that records it.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")

---What is stored about a key. docs/formats.md gives the format.
---@class mongo_occ.OnceRecord
---@field expires? any A date. A key of 0.1.0 or 0.2.0 has none until it is archived.
---@field fingerprint? string
---@field entries? string|false False where it is not known.

---@class mongo_occ.Once
---@field key string
---@field fingerprint? string A digest.
---@field entries? string A digest, in a transaction of several documents.
---@field compares_entries? boolean
---@field now? number The server's time in milliseconds, at the earliest.
---@field archived? table<string, mongo_occ.OnceRecord> What it has found, by the record's `_id`.

local once = {}

local LONGEST_KEY = 256

---@param key string
---@param fingerprint? string
---@return mongo_occ.Once?, mongo_occ.Failure?
function once.new(key, fingerprint)
  if key == "" or #key > LONGEST_KEY or not core.encode({ once = key }) then
    return failure.invalid("a once key must be UTF-8 text of 1 to 256 bytes")
  end
  return { key = key, fingerprint = fingerprint and core.digest(fingerprint) }
end

---Ties the key of a transaction to its entries, in whatever order they come.
---@param tasks mongo_occ.Task[]
---@param key string
---@param fingerprint? string
---@return mongo_occ.Failure?
function once.share(tasks, key, fingerprint)
  local shared, problem = once.new(key, fingerprint)
  if not shared then
    return problem
  end
  local names = {}
  for i, task in ipairs(tasks) do
    names[i] = core.digest(task.coll.place .. core.identity(task.key))
    task.once = shared
  end
  -- By number, since the order of strings depends on the locale.
  table.sort(names, function(left, right)
    return tonumber(left:sub(1, 13), 16) < tonumber(right:sub(1, 13), 16)
  end)
  shared.entries, shared.compares_entries = names[2] and core.digest(table.concat(names)), true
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

---Whether a write with no version can record the key. Its guard would trip over an expired entry.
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
  elseif self.compares_entries and record.entries ~= false and record.entries ~= self.entries then
    return reused(
      "with other entries",
      "name the caller in the key, and give a repeat the same entries: derive a new row's _id from"
        .. " the key, or return the row as occ.insert (see CHANGELOG.md)"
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
      entries = self.entries,
    }))
  )
end

return once
