-- Saves held documents: each on its own, or all in one transaction.
--
-- A table has at most one write whose fate is open, which its record keeps. A save first sees that
-- write to its end, whether another save is waiting for it, was killed, or returned `unknown`. So
-- saves of one table queue, and none needs a lock that a killed caller could keep.

local check = require("mongo_occ.check")
local conflict = require("mongo_occ.store.conflict")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local origin = require("mongo_occ.store.origin")
local read = require("mongo_occ.store.read")
local write = require("mongo_occ.store.write")

---One table of a save. Its `key` is the state that the save last started from.
---@class mongo_occ.Saving: mongo_occ.Target
---@field doc table
---@field record mongo_occ.Record
---@field settled? boolean An earlier save of it was seen to land.

local save = {}

---Moves a table to its write's state if that landed, and forgets the write unless its fate is open.
local function absorb(item, made)
  local record, whole = item.record, made.whole or made
  if record.write == made and not whole.job then
    record.write = nil
    if not whole.problem and not rawequal(made.state, record.state) then
      record.state = made.state
      item.doc[item.coll.field] = held.version(item.coll, made.state)
    end
  end
end

---Sees the tables' earlier writes to their end. One that did not land is no failure of this save,
---which sends the same edits again.
---@param call mongo_occ.Call
---@param items mongo_occ.Saving[]
local function settle(call, items)
  local writes, earlier = {}, {}
  for i, item in ipairs(items) do
    earlier[i] = item.record.write
    writes[i] = earlier[i].whole or earlier[i]
  end
  write.send_all(call, writes, function(i, problem)
    local item, job = items[i], writes[i].job
    absorb(item, earlier[i])
    item.settled = item.settled or not problem
    if job and job:limit() then
      item.problem = failure.new("unavailable", "an earlier save of this table has not ended")
    elseif job then
      item.problem = problem
    end
  end)
end

---The write for a table's edits, or `false` if it has none.
---@param item mongo_occ.Saving
---@return mongo_occ.Write|false|nil, mongo_occ.Failure?
local function prepare(item)
  local coll = item.coll
  item.key = item.record.state
  local after, job = coll.rules:edit(coll.layout, item.key, item.doc, "edits", nil, true)
  if not after then
    return after, after == nil and failure.new("invalid", job) or nil
  end
  return write.new(job, after)
end

---Returns the tables that were not found at the state that they started from.
local function find_stale(call, items, versions_only)
  local states, unread = read.many(call, items, nil, versions_only)
  local stale = {}
  for i, item in ipairs(items) do
    item.problem, item.stored = unread, states and states[i]
    -- A later save of the table may have moved it on meanwhile, which its guard allowed.
    if
      states
      and not read.confirms(item.coll, item.key, states[i])
      and item.record.state == item.key
    then
      stale[#stale + 1] = item
    end
  end
  return stale
end

---Tables with no edits are still checked. Those that a later save is writing go back to `open`.
local function confirm(call, items, open)
  -- Most are current, and their versions alone can show it.
  if items[2] and not items[1].coll.guards_document then
    items = find_stale(call, items, true)
  end
  for _, item in ipairs(find_stale(call, items)) do
    if item.record.write then
      open[#open + 1] = item
    else
      item.problem = conflict.with(item.coll, item.stored)
      call.client.counts.conflicts = call.client.counts.conflicts + 1
    end
  end
end

local function explain(call, missed)
  local unread = conflict.explain(call, missed)
  for _, item in ipairs(unread and missed or {}) do
    item.problem = unread
  end
  call.client.counts.conflicts = call.client.counts.conflicts + (unread and 0 or #missed)
end

---Saves the tables that have no open write. Returns those that are yet to be saved.
local function save_round(call, items)
  local open, writes, writers, unedited, missed = {}, {}, {}, {}, {}
  for _, item in ipairs(items) do
    local made
    if not item.problem and item.record.write then
      open[#open + 1] = item
    elseif not item.problem then
      made, item.problem = prepare(item)
    end
    if made then
      item.record.write, writes[#writes + 1], writers[#writes + 1] = made, made, item
    elseif made == false and not item.settled then
      unedited[#unedited + 1] = item
    end
    host.breathe(call.client.host)
  end
  write.send_all(call, writes, function(i, problem)
    absorb(writers[i], writes[i])
    writers[i].problem = problem
    missed[#missed + 1] = problem and problem.kind == "missed" and writers[i] or nil
  end)
  if missed[1] then
    explain(call, missed)
  end
  if unedited[1] then
    confirm(call, unedited, open)
  end
  return open
end

local function with_open_write(items)
  local found = {}
  for _, item in ipairs(items) do
    found[#found + 1] = not item.problem and item.record.write and item or nil
  end
  return found
end

local function first_failed(items)
  for _, item in ipairs(items) do
    if item.problem then
      return item
    end
  end
end

---Returns the table that it failed on, if it did.
local function save_together(call, items)
  local writes, is_needed = {}, false
  for i, item in ipairs(items) do
    writes[i], item.problem = prepare(item)
    is_needed = is_needed or writes[i] ~= false or not item.settled
    if writes[i] == false then
      writes[i], item.problem = write.new(item.coll.rules:touch(item.key))
    end
    if item.problem then
      return item
    end
  end
  if not is_needed then
    return nil
  end
  local whole = write.join(writes)
  for i, item in ipairs(items) do
    item.record.write = writes[i]
  end
  local problem = write.send(call, whole)
  for i, item in ipairs(items) do
    absorb(item, writes[i])
  end
  local culprit = items[whole.culprit]
  culprit.problem = problem
  if problem and problem.kind == "missed" then
    explain(call, { culprit })
  end
  return problem and culprit
end

---A table whose client has been closed is saved by the same rules through the call's.
local function collection_for(call, record)
  local own = record.coll
  if call.coll or not own.client then
    return call.coll or check.misuse("save an unpacked table through its collection first")
  end
  return own.client.closed and setmetatable({ client = call.client }, { __index = own }) or own
end

---@param call mongo_occ.Call
---@param docs table[]
---@return mongo_occ.Saving[]
local function new_items(call, docs)
  host.suspends(call.client.host) -- Where a call cannot wait, it raises before a table is touched.
  local items, seen, foreign = {}, {}, {}
  for i, doc in ipairs(docs) do
    local record = held.record(doc, call.coll)
    if seen[doc] then
      check.misuse("documents %d and %d are the same table", seen[doc], i)
    end
    local item = {
      coll = collection_for(call, record),
      key = record.state,
      given = doc._id,
      doc = doc,
      record = record,
    }
    seen[doc], items[i] = i, item
    foreign[#foreign + 1] = origin.is_foreign(item.coll.client, record) and item or nil
    host.breathe(call.client.host)
  end
  if foreign[1] then
    origin.check(call, foreign)
  end
  return items
end

---A failure after an earlier save has landed must not read as if that save had failed.
local function word(item)
  if item and item.problem and item.settled then
    local problem = failure.copy(item.problem)
    problem.message = "the earlier save has landed, but not the newer edits: " .. problem.message
    item.problem, problem.settled = problem, true
  end
  return item
end

---@param call mongo_occ.Call
---@param docs table[]
---@return mongo_occ.Saving[] items Each with its problem, if it failed.
function save.each(call, docs)
  local items = new_items(call, docs)
  local open = save_round(call, items)
  while open[1] do
    settle(call, with_open_write(open))
    open = save_round(call, open)
  end
  for _, item in ipairs(items) do
    word(item)
  end
  return items
end

---@param call mongo_occ.Call
---@param docs table[] At least one.
---@return mongo_occ.Saving? failed The table that it failed on.
function save.together(call, docs)
  local items = new_items(call, docs)
  local states = {}
  for i, item in ipairs(items) do
    states[i] = item.key
  end
  write.check_members(call, items, states)
  local open = with_open_write(items)
  while open[1] and not first_failed(items) do
    settle(call, open)
    open = with_open_write(items)
  end
  return word(first_failed(items) or save_together(call, items))
end

return save
