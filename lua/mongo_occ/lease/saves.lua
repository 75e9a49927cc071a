-- Saves and releases leases, and ends those that a save finds to be over.

local callbacks = require("mongo_occ.lease.callbacks")
local changes = require("mongo_occ.lease.changes")
local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local host = require("mongo_occ.host")
local notice = require("mongo_occ.notice")
local options = require("mongo_occ.options")
local save = require("mongo_occ.call.save")
local state = require("mongo_occ.lease.state")
local unsaved = require("mongo_occ.lease.unsaved")

---@class mongo_occ.LeaseSaving
---@field releases? boolean
---@field is_automatic? boolean The program has not named these leases.
---@field in_background? boolean Nor does it see the result, so `on_error` hears of a failure.
---@field keeps_errors? boolean An error from the user's code is a failure, even of a single lease.
---@field deadline? number It ends by then, if that is before its `timeout`.
---@field opts? table

local saves = {}

local LATE_EDITS = "%s: a table was edited during or after its lease's release,"
  .. " and that is not saved; make last edits in on_save, or before the release"

local function has_edits(lease)
  local coll, base = lease.record.coll, lease.record.state
  local ok, after = pcall(coll.rules.edit, coll.rules, coll.layout, base, lease.doc)
  return not ok or after ~= false
end

---Whether a background save would do nothing. That is much cheaper to ask than to try, above all in
---a service that has slept since the last one.
---@param lease mongo_occ.Lease
---@return boolean
function saves.is_needless(lease)
  local record = lease.record
  return rawequal(lease.idle_state, record.state)
    and not (record.write or lease.opts.on_save or record.coll.guards_document)
    and lease.waiter:limit() ~= nil
    and not has_edits(lease)
end

---Ends a lease whose release has landed, or whose document is no longer its own.
---@param lease mongo_occ.Lease
function saves.end_if_over(lease)
  if not state.saves(lease) then
    return
  elseif not lease.fence:holds(lease.record.state) then
    state.change(lease, "ended", lease.why or "released")
    if has_edits(lease) then
      notice.tell(lease.coll.client, "lease_not_saved", LATE_EDITS:format(lease.coll.name))
    end
  elseif lease.fence.lost then
    -- A document that has only left the scope still has the lease's note.
    state.change(lease, lease.coll.scope and "orphaned" or "ended", "lost")
  end
end

---The same after a read that has failed. The program hears if that costs it edits.
---@param lease mongo_occ.Lease
---@param problem mongo_occ.Failure
function saves.end_if_lost(lease, problem)
  if lease.fence.lost and state.saves(lease) and has_edits(lease) then
    callbacks.report(lease, problem)
  end
  saves.end_if_over(lease)
end

---Takes in the failure of a release or a background save. If that will not pass, the next
---background save is the program's last chance.
local function note_failure(lease, problem, in_background)
  local last = lease.last_failure
  local is_lasting, was_lasting = unsaved.is_lasting(problem), unsaved.is_lasting(last)
  if is_lasting or in_background and not was_lasting then
    lease.last_failure = problem
  end
  if (is_lasting or was_lasting) and not lease.opts.save_every then
    lease.due = math.min(lease.due, core.now() + lease.holder.ttl / 3)
  end
  if in_background and is_lasting and was_lasting and state.saves(lease) then
    unsaved.end_lease(lease, problem)
  elseif in_background then
    callbacks.report(lease, problem, last and not is_lasting and "never" or nil)
  end
end

local function conclude(lease, item, how)
  local is_overtaken = item.problem and item.unedited and not lease.fence:holds(lease.record.state)
  lease.saving_until = 0
  lease.idle_state = not item.problem and item.unedited and item.key or nil
  if not item.problem then
    changes.listen(lease)
    lease.last_failure = nil
    lease.due = lease.opts.save_every and lease.due or math.huge
  elseif (how.in_background or how.releases) and not is_overtaken then
    note_failure(lease, item.problem, how.in_background)
  end
  saves.end_if_over(lease)
end

---Returns the leases' items, in their order.
local function save_group(coll, leases, how, is_batch)
  -- A lease is usually behind other writers, so a cap that suits other calls would lose its play.
  local defaults = setmetatable({ attempts = false }, { __index = coll.defaults })
  local call, docs = context.begin(coll.client, defaults, how.opts, options.save), {}
  call.deadline = math.min(call.deadline, how.deadline or math.huge)
  -- That guard also sees changes that leave the version alone, which a waiter does not.
  local are_current = how.in_background and not coll.guards_document
  for i, lease in ipairs(leases) do
    docs[i], lease.saving_until = lease.doc, call.deadline
    are_current = are_current and lease.waiter:limit() ~= nil
    if how.releases and is_batch then
      -- Their own events would come before the reply, and have them all read. If the release
      -- fails, the keeper reads the document and listens again.
      lease.waiter:stop()
    end
  end
  return save.each(call, docs, {
    always_merges = true,
    is_last = how.releases,
    trusts_unedited = are_current,
    is_automatic = how.in_background or how.is_automatic,
    keeps_errors = how.keeps_errors or how.in_background or is_batch,
  })
end

---The same text for collections whose tables one call can save. A program may open its collection
---for each lease, and saves that went one after another would not fit in the time of an end.
local function group_of(coll)
  local defaults = coll.defaults
  return ("%s %s %s %s %s %s %s"):format(
    tostring(coll.client),
    tostring(coll.guards_document),
    tostring(defaults.timeout),
    tostring(defaults.linearizable),
    tostring(defaults.otherwise),
    tostring(defaults.backoff),
    tostring(defaults.on_retry)
  )
end

---Saves leases, with a few commands for each collection.
---@param leases mongo_occ.Lease[]
---@param how mongo_occ.LeaseSaving
---@return mongo_occ.Saving[] items
---@return mongo_occ.Lease[] leases In the order of the items.
function saves.run(leases, how)
  local groups, names, items, in_order, is_batch = {}, {}, {}, {}, leases[2] ~= nil
  for _, lease in ipairs(leases) do
    -- A `refresh` may have moved the table to a collection that was opened with other options.
    -- Each table brings its own scope, so scopes need no groups.
    local coll = lease.record.coll.whole or lease.record.coll
    local name = names[coll] or group_of(coll)
    names[coll], groups[name] = name, groups[name] or {}
    table.insert(groups[name], lease)
    if how.releases and is_batch then
      -- A release saves too, and thousands of background saves beside it would swamp the server.
      lease.skip_autosave_until = core.now() + (lease.opts.save_every or lease.holder.ttl / 3)
    end
  end
  for _, group in pairs(groups) do
    local coll = group[1].record.coll
    for i, item in ipairs(save_group(coll, group, how, is_batch)) do
      items[#items + 1], in_order[#items + 1] = item, group[i]
      if how.releases then
        group[i].skip_autosave_until = 0
      end
      conclude(group[i], item, how)
      host.breathe(coll.client.host)
    end
  end
  return items, in_order
end

return saves
