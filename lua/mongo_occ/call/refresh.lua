-- Brings held tables up to what is stored, for `refresh` and for saves that merge.

local conflict = require("mongo_occ.store.conflict")
local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local leased = require("mongo_occ.store.leased")
local merge = require("mongo_occ.store.merge")
local open_write = require("mongo_occ.call.open_write")
local owner = require("mongo_occ.store.owner")
local read = require("mongo_occ.store.read")
local saving = require("mongo_occ.call.saving")

local refresh = {}

local REMADE = "conflict: the document was deleted and made again;"
  .. ' refresh(doc, { discard = true }) drops your edits, and refresh(doc, { otherwise = "mine" })'
  .. " applies them to it"
local PACKED = "conflict: this table was packed with unsaved edits, and a copy may have saved them;"
  .. " refresh(doc, { discard = true }) drops them. To keep merging, save before you pack"
  .. " (see CHANGELOG.md)"

---The call's merge options, over its collection's. `rules` is nil if neither asks for a merge.
---@param call mongo_occ.Call
---@param always_merges? boolean Even where there are no rules, unless the call forbids it.
---@param coll? mongo_occ.Collection For a call that has none.
---@return mongo_occ.MergeHow
function refresh.options(call, always_merges, coll)
  local given = call.opts.merge
  coll = coll or call.coll
  local rules = given and merge.compile(given, coll.field) or given == nil and coll.merge_rules
  rules = rules or given == nil and (call.opts.otherwise or always_merges) and {} or nil
  return { rules = rules, otherwise = context.option(call, "otherwise") }
end

local function was_remade(item)
  return item.may_be_foreign or item.coll.rules:was_remade(item.key, item.stored)
end

---Reads each table's document. One that seems to have gone back may only have been read from a
---primary that has been replaced, so it is read again in the way that rules this out.
local function fetch(call, items, freshness)
  for _, item in ipairs(items) do
    item.key = item.record.state
  end
  local states, unread = leased.read_many(call, items, freshness)
  local suspect = {}
  for i, item in ipairs(items) do
    item.problem, item.stored = unread, states and states[i]
    if states and freshness ~= "linearizable" and (not item.stored or was_remade(item)) then
      suspect[#suspect + 1] = item
    end
  end
  if suspect[1] then
    fetch(call, suspect, "linearizable")
  end
end

---Merges what was read into the table. Nothing in here waits.
---@return string[]?, mongo_occ.Failure?
local function take_in(item, how, base)
  local coll, record, stored = item.coll, item.record, item.stored
  if not (stored and coll.rules:version(stored)) then
    return nil, conflict.with(coll, stored)
  end
  local paths, problem = nil, leased.refusal(item, stored) or owner.of(record):refusal(stored)
  if not (problem or how.discard) and was_remade(item) then
    problem = not how.trusts
        and coll.rules:edit(coll.layout, base, item.doc)
        and failure.new("conflict", REMADE)
      or nil
    -- A rule would carry one document's history into another.
    how = setmetatable({ rules = {} }, { __index = how })
  end
  -- One copy at most can save packed edits, but only while all are bound to the same version.
  local moves = record.shared and coll.rules:etag(stored) ~= coll.rules:etag(record.state)
  if moves and not (problem or how.discard) and rawequal(base, record.state) then
    problem = coll.rules:edit(coll.layout, base, item.doc) and failure.new("conflict", PACKED)
  end
  if not problem then
    paths, problem = owner.of(record):merge(coll, item.doc, base, stored, how)
  end
  if paths then
    record.state, record.write = stored, nil
    record.shared = not (moves or how.discard) and record.shared or nil
  elseif problem and problem.kind == "conflict" then
    item.advised, problem.current = problem, held.open(coll, stored)
  end
  return paths, problem
end

local function apply(item, how, base)
  local paths, problem = saving.protect(item, take_in, item, how, base)
  item.problem = problem
  item.paths = paths and item.paths and merge.union(item.paths, paths) or paths or item.paths
end

---Merges the stored documents into the tables, or gives them their problems. Returns those that
---another call moved on meanwhile: what was read may be older than they are, so it is not used.
---@param call mongo_occ.Call
---@param items mongo_occ.Saving[]
---@param how_for fun(item: mongo_occ.Saving): mongo_occ.MergeHow
---@return mongo_occ.Saving[] overtaken
function refresh.pull(call, items, how_for)
  local overtaken = {}
  fetch(call, items, call.freshness or "all_seen")
  for _, item in ipairs(items) do
    host.breathe(call.client.host)
    if item.record.write then
      open_write.settle(call, { item })
    end
    if not item.problem and rawequal(item.record.state, item.key) then
      apply(item, how_for(item), item.key)
    elseif not item.problem then
      overtaken[#overtaken + 1] = item
    end
  end
  return overtaken
end

---Ends a doubt on the caller's word, together with the merge or not at all.
local function assume(call, item, how)
  local record, made = item.record, item.record.write
  local base = call.opts.assume == "landed" and made.state or record.state
  fetch(call, { item }, "linearizable")
  if not item.problem and read.confirms(item.coll, item.key, item.stored) then
    base, item.stored, item.problem = item.key, open_write.shut_out(call, item.coll, item.stored)
  end
  -- Another call may be sending the write again, and may yet learn its fate.
  local job = (made.whole or made).job
  if not item.problem and record.write == made and job and not job:limit() then
    apply(item, how, base)
  end
end

---Moves a table to a collection with other options, and gives its maps the keys that it reads.
local function adapt(item, discard)
  local coll, doc, record = item.coll, item.doc, item.record
  local content, message = core.encode(doc, record.coll.layout, record.state)
  -- The program may have begun to use the new kind of key.
  content = content or core.encode(doc, coll.layout, record.state) or discard and record.state
  if content then
    content, message = core.patch(doc, nil, content, coll.layout)
  end
  record.coll = content and coll or record.coll
  return not content and failure.new("invalid", message) or nil
end

---@param call mongo_occ.Call
---@param doc table
---@return mongo_occ.Saving item With its `paths`, or its problem.
---@return mongo_occ.Failure? cause That problem, before it was worded for a caller who saves.
function refresh.run(call, doc)
  local how, opts = refresh.options(call), call.opts
  how.discard, how.trusts = opts.discard, opts.otherwise ~= nil
  local items = saving.items(call, { doc }, "refresh")
  local item, deadline = items[1], call.deadline
  if item.problem and item.problem.kind == "conflict" and not item.record.write then
    -- `cluster.check` found other content, so this may be another cluster's document.
    item.problem, item.may_be_foreign = nil, true
  end
  if not item.problem and item.record.coll.reading ~= item.coll.reading then
    item.problem = adapt(item, opts.discard)
  end
  while not (item.problem or item.paths) do
    -- The truth is better than the caller's word, but must leave time for the rest.
    local assumes = opts.assume and item.record.write and not item.record.owner
    call.deadline = assumes and (core.now() + deadline) / 2 or deadline
    open_write.settle(call, items)
    call.deadline = deadline
    if assumes and item.problem and item.problem.kind == "unknown" and item.record.write then
      assume(call, item, how)
    elseif not item.problem then
      refresh.pull(call, items, function()
        return how
      end)
    end
  end
  local cause = item.problem
  return saving.finish(item, true), cause
end

return refresh
