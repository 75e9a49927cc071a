-- Saves and releases leases, and ends those that a save finds to be over.

local callbacks = require("mongo_occ.lease.callbacks")
local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local host = require("mongo_occ.host")
local options = require("mongo_occ.options")
local save = require("mongo_occ.call.save")
local state = require("mongo_occ.lease.state")

---@class mongo_occ.LeaseSaving
---@field releases? boolean
---@field is_automatic? boolean The program has not named these leases.
---@field in_background? boolean Nor does it see the result, so `on_error` hears of a failure.
---@field deadline? number It ends by then, if that is before its `timeout`.
---@field opts? table

local saves = {}

---Ends a lease whose release has landed, or whose document is no longer its own.
---@param lease mongo_occ.Lease
function saves.end_if_over(lease)
  if not lease.fence:holds(lease.record.state) then
    state.advance(lease, "ended", lease.why or "released")
  elseif lease.fence.lost and state.saves(lease) then
    state.change(lease, "ended", "lost")
  end
end

local function conclude(lease, item, how)
  local problem, is_repeat = item.problem, lease.last_failure ~= nil
  lease.saving_until = 0
  if not problem then
    lease.last_failure = nil
  elseif how.in_background and (lease.fence:holds(lease.record.state) or not item.unedited) then
    lease.last_failure = problem
    callbacks.report(lease, problem, is_repeat)
  end
  saves.end_if_over(lease)
end

---Returns the leases' items, in their order.
local function save_group(coll, leases, how, is_batch)
  -- A lease is usually behind other writers, so a cap that suits other calls would lose its play.
  local defaults = setmetatable({ attempts = false }, { __index = coll.defaults })
  local call, docs = context.begin(coll.client, defaults, how.opts, options.save, coll), {}
  call.deadline = math.min(call.deadline, how.deadline or math.huge)
  for i, lease in ipairs(leases) do
    docs[i], lease.saving_until = lease.doc, call.deadline
  end
  return save.each(call, docs, {
    always_merges = true,
    is_last = how.releases,
    is_automatic = how.in_background or how.is_automatic,
    keeps_errors = how.in_background or is_batch,
  })
end

---Saves leases, with a few commands for each collection.
---@param leases mongo_occ.Lease[]
---@param how mongo_occ.LeaseSaving
---@return mongo_occ.Saving[] items
function saves.run(leases, how)
  local groups, items, is_batch = {}, {}, leases[2] ~= nil
  for _, lease in ipairs(leases) do
    -- A `refresh` may have moved the table to a collection that was opened with other options.
    -- Each table brings its own scope, so scopes need no groups.
    local coll = lease.record.coll.whole or lease.record.coll
    groups[coll] = groups[coll] or {}
    table.insert(groups[coll], lease)
    if how.releases and is_batch then
      -- A release saves too, and thousands of background saves beside it would swamp the server.
      lease.skip_autosave_until = core.now() + (lease.opts.save_every or 0)
    end
  end
  for coll, group in pairs(groups) do
    for i, item in ipairs(save_group(coll, group, how, is_batch)) do
      items[#items + 1] = item
      if how.releases then
        group[i].skip_autosave_until = 0
      end
      conclude(group[i], item, how)
      host.breathe(coll.client.host)
    end
  end
  return items
end

return saves
