-- Saves held documents, each under its own guard, and merges those that others have changed.

local budget = require("mongo_occ.store.budget")
local conflict = require("mongo_occ.store.conflict")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local leased = require("mongo_occ.store.leased")
local merge = require("mongo_occ.store.merge")
local open_write = require("mongo_occ.call.open_write")
local owner = require("mongo_occ.store.owner")
local read = require("mongo_occ.store.read")
local refresh = require("mongo_occ.call.refresh")
local retry = require("mongo_occ.call.retry")
local saving = require("mongo_occ.call.saving")
local validate = require("mongo_occ.store.validate")
local write = require("mongo_occ.store.write")

---What the caller of a save asks for, beside the call's options.
---@class mongo_occ.SaveHow
---@field always_merges? boolean Even where the collection has no rules.
---@field is_last? boolean Each write also ends its table's ownership.
---@field is_automatic? boolean The program has not asked for these very tables to be saved.
---@field trusts_unedited? boolean A table with no edits is not read: its owner hears of changes.
---@field keeps_errors? boolean An error from the user's code fails its table, and is not raised.

---One save, of any number of tables.
---@class mongo_occ.Save
---@field call mongo_occ.Call
---@field how mongo_occ.SaveHow
---@field merges boolean Or else a stale table is a conflict.

local save = {}

local REFUSED = ", once merged with another writer's changes; refresh(doc) brings those in, so that"
  .. " you can correct the table, and refresh(doc, { discard = true }) drops your edits"

---Returns the tables that missed, or were not found at the state that they started from.
local function find_stale(call, items, versions_only)
  local read_many = versions_only and read.many or leased.read_many
  local states, unread = read_many(call, items, nil, versions_only)
  local stale = {}
  for i, item in ipairs(items) do
    item.problem, item.stored = unread, states and states[i]
    -- A later save of the table may have moved it on meanwhile, which its guard allowed.
    local is_confirmed = states
      and item.unedited
      and (read.confirms(item.coll, item.key, states[i]) or item.record.state ~= item.key)
    stale[#stale + 1] = states and not is_confirmed and item or nil
  end
  return stale
end

---Checks the tables with no edits, and explains the misses in the same read unless they are to be
---merged. Tables that a later save is writing go back to `open`.
local function confirm(self, unedited, open, missed)
  local call = self.call
  -- Most are current, and their versions alone can show it.
  local is_brief = unedited[2] and not unedited[1].coll.guards_document
  local items = is_brief and find_stale(call, unedited, true) or unedited
  for i = 1, self.merges and 0 or #missed do
    items[#items + 1], missed[i] = missed[i], nil
  end
  for _, item in ipairs(is_brief and self.merges and items or find_stale(call, items)) do
    if item.unedited and item.record.write then
      open[#open + 1] = item
    elseif self.merges then
      item.problem, missed[#missed + 1] = failure.missed(), item
    else
      local refusal = leased.refusal(item, item.stored)
      item.problem = refusal or conflict.with(item.coll, item.stored)
      call.client.counts.conflicts = call.client.counts.conflicts + (refusal and 0 or 1)
    end
  end
end

---Saves the tables that have no open write, and adds to `missed`. Returns those that are left.
local function save_round(self, items, missed)
  local call, open, writes, writers, unedited = self.call, {}, {}, {}, {}
  local grown = 0 -- The program held the tables already, so only what they have gained counts.
  for _, item in ipairs(items) do
    local made
    item.problem = item.problem or not item.record.write and budget.check(grown) or nil
    if not item.problem and item.record.write then
      open[#open + 1] = item
    elseif not item.problem and self.how.keeps_errors then
      -- One table whose `__pairs` raises must not keep the others from being saved.
      made, item.problem = saving.protect(item, saving.prepare, item, self.how)
    elseif not item.problem then
      made, item.problem = saving.prepare(item, self.how)
    end
    if made then
      grown = grown + math.max(#made.state - #item.key, 0)
      item.record.write, writes[#writes + 1], writers[#writes + 1] = made, made, item
    elseif made == false and not (item.settled or item.paths or self.how.trusts_unedited) then
      unedited[#unedited + 1] = item
    end
    host.breathe(call.client.host)
  end
  local doubted = {}
  write.send_all(call, writes, function(i, problem)
    local item, kind = writers[i], problem and problem.kind
    open_write.absorb(item, writes[i])
    item.problem = problem
    missed[#missed + 1] = kind == "missed" and item or nil
    doubted[#doubted + 1] = kind == "unknown" and item.record.owner and item or nil
  end)
  open_write.shut_out_stuck(call, doubted)
  for _, item in ipairs(doubted) do
    open[#open + 1] = not item.problem and item or nil
  end
  if unedited[1] or missed[1] then
    confirm(self, unedited, open, missed)
  end
  return open
end

---Returns the tables that are to be merged.
local function send(self, items)
  local missed = {}
  local open = save_round(self, items, missed)
  while open[1] do
    open_write.settle(self.call, open)
    open = save_round(self, open, missed)
  end
  return missed
end

local function merge_stale(self, stale)
  refresh.pull(self.call, stale, function(item)
    local coll = item.coll
    local how = refresh.options(self.call, self.how.always_merges, coll)
    if coll.validate and not item.unedited then
      function how.validate(copy)
        local problem = validate.table(coll, copy)
        return problem and failure.advise(problem, REFUSED)
      end
    end
    return how
  end)
end

local function is_stale(self, item)
  if self.call.attempt > 1 then
    item.problem, item.has_missed = nil, true
    -- A table that another call has moved on since it missed may be saved, or its lease released.
    return rawequal(item.record.state, item.key)
  elseif self.merges and item.record.is_behind and not (item.problem or item.record.write) then
    -- If this raises, so does the merge, which reports it.
    local ok, paths = pcall(merge.changes, item.coll, item.doc, item.key)
    item.unedited = ok and paths and not paths[1]
    return true
  end
end

local function attempt(self, items)
  local call, stale = self.call, {}
  for _, item in ipairs(items) do
    stale[#stale + 1] = is_stale(self, item) and item or nil
  end
  if stale[1] then
    merge_stale(self, stale)
  end
  local missed = send(self, items)
  for _, item in ipairs(items) do
    retry.note(call, item, item.problem)
  end
  -- A table that is merely old is no sign of a crowd, so the first merge does not wait.
  return missed, call.attempt == 1
end

---@param call mongo_occ.Call Without a collection, each table goes by its own, and must merge.
---@param docs table[] Either all have `guard = "document"`, or none.
---@param how? mongo_occ.SaveHow
---@return mongo_occ.Saving[] items Each with its problem, if it failed.
function save.each(call, docs, how)
  how = how or {}
  -- An automatic save goes on: the same error would end each later one too, and lose the edits.
  local policy = { errors = how.is_automatic and "notice" or how.keeps_errors and "fail" or nil }
  local merges = refresh.options(call, how.always_merges, call.coll or held.record(docs[1]).coll)
  local self = { call = call, how = how, merges = merges.rules ~= nil }
  local items = saving.items(call, docs)
  for _, item in ipairs(items) do
    owner.of(item.record):before_save(how.is_last or false)
    host.breathe(call.client.host)
  end
  retry.run(call, function(_, left)
    return attempt(self, left)
  end, items, policy)
  for _, item in ipairs(items) do
    local record, problem = item.record, item.problem
    record.is_behind = problem and (record.is_behind or problem.kind == "exhausted") or nil
    saving.finish(item, not how.keeps_errors)
    host.breathe(call.client.host)
  end
  return items
end

return save
