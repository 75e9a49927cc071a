-- Keeps documents small: copies their oldest keys to the archive, and only then takes them out.
-- Either step can be repeated or left undone, so the next call puts right a fault in this one.

local core = require("mongo_occ.core")
local host = require("mongo_occ.host")
local once = require("mongo_occ.store.once")
local setup = require("mongo_occ.once.setup")
local transport = require("mongo_occ.io.transport")

---The trim of one document.
---@class mongo_occ.Trim
---@field place integer
---@field coll mongo_occ.Collection
---@field archive mongo_occ.Archive
---@field state mongo_occ.State
---@field id string The document's archive.
---@field name string Its key in `archive.trimming`.
---@field has_failed? boolean

local trim = {}

-- A batch works through its documents in rounds of about this many records.
local ROUND = 2000
-- How many seconds other calls leave a document to the one that trims it, which may be killed.
local CLAIM = 1

---Runs each item's job, and gives `take` the result. A failure that it returns ends the trim.
---@return mongo_occ.Failure? refusal One that will not pass.
local function run(call, items, right, take)
  local jobs, refusal = {}, nil
  for i, item in ipairs(items) do
    jobs[i] = item.job
  end
  transport.run_all(call, jobs, function(i, accepted)
    local item = items[i]
    local problem = take(item, transport.result(call, item.job, accepted))
    item.trim.has_failed = item.trim.has_failed or problem ~= nil
    if problem and problem.kind == "server" then
      refusal = right and setup.name_right(problem, item.trim.coll.db, right) or problem
    end
  end)
  return refusal
end

local function add_copies(self, overflow, copies)
  local prefix, now, latest = once.prefix(self.state, self.id), setup.server_time(self.archive)
  for _, entry in ipairs(core.decode(overflow).keys) do
    if once.unless_expired(entry, now) then
      local id, expires = prefix .. entry.key.bytes, entry.expires
      local record = core.encode({
        _id = id,
        expires = expires or core.date_ms(math.ceil(latest + self.coll.once_for * 1000)),
        fingerprint = entry.fingerprint,
        entries = entry.entries,
        inserted = entry.inserted,
      })
      local job = self.archive.rules:write(false, record)
      copies[#copies + 1] = {
        trim = self,
        job = job,
        id = id,
        record = record,
        must_last = expires and expires.ms or now,
      }
    end
  end
end

---A record that is there already is from an unfinished trim, or from a use of the key that expired.
local function store(call, copies)
  local taken, outdated = {}, {}
  return run(call, copies, "insert", function(copy, _, problem)
    if not (problem and problem.kind == "exists") then
      return problem
    end
    copy.job = copy.trim.archive.rules:read(core.encode({ _id = copy.id }), "all_seen")
    taken[#taken + 1] = copy
  end) or run(call, taken, "find", function(copy, stored, problem)
    if not stored or core.decode(stored).expires.ms < copy.must_last then
      copy.job = copy.trim.archive.rules:write(stored, copy.record)
      outdated[#outdated + 1] = not problem and copy or nil
    end
    return problem
  end) or run(call, outdated, "update", function(_, _, problem)
    return problem
  end)
end

local function cut(call, trims, states)
  local cuts = {}
  for _, one in ipairs(trims) do
    if not one.has_failed then
      local job, after = core.once_trim(one.coll.rules, one.state, one.id)
      cuts[#cuts + 1] = job and { trim = one, job = job, after = after }
    end
  end
  return run(call, cuts, nil, function(item, _, problem)
    states[item.trim.place] = problem and item.trim.state or item.after
    return problem
  end)
end

local function finish(call, trims, copies, states)
  local refusal = store(call, copies) or cut(call, trims, states)
  for _, one in ipairs(trims) do
    one.archive.trimming[one.name] = nil
  end
  return refusal
end

---Nil if another call is at it.
---@return mongo_occ.Trim?
local function claim(place, task, state)
  local archive, name, now = task.archive, task.coll.place .. core.id_key(state), core.now()
  if now < (archive.trimming[name] or 0) then
    return nil
  end
  archive.trimming[name] = now + CLAIM
  local id = core.once_archive(state) or core.random_id()
  return { place = place, coll = task.coll, archive = archive, state = state, id = id, name = name }
end

---Trims the documents that are due, and puts their new states in the list. A large batch stops
---after a quarter of its time, and leaves the rest to the next.
---@param call mongo_occ.Call
---@param tasks table<integer, mongo_occ.Task> By place, with gaps for the states to leave alone.
---@param states (mongo_occ.State|false)[] As they were read, so that their keys are committed.
---@return mongo_occ.Failure? refusal
function trim.all(call, tasks, states)
  local trims, copies, began = {}, {}, core.now()
  local limit = began + ((call.earliest_deadline or call.deadline) - began) / 4
  for place, task in pairs(tasks) do
    local overflow = core.once_overflow(states[place])
    local one = overflow and claim(place, task, states[place])
    if one then
      trims[#trims + 1] = one
      add_copies(one, overflow, copies)
      host.breathe(call.client.host)
    end
    if #copies >= ROUND then
      local refusal = finish(call, trims, copies, states)
      if refusal or core.now() > limit then
        return refusal
      end
      trims, copies = {}, {}
    end
  end
  return trims[1] and finish(call, trims, copies, states)
end

return trim
