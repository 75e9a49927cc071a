-- Saves held documents in one transaction.

local budget = require("mongo_occ.store.budget")
local check = require("mongo_occ.check")
local conflict = require("mongo_occ.store.conflict")
local open_write = require("mongo_occ.call.open_write")
local saving = require("mongo_occ.call.saving")
local write = require("mongo_occ.store.write")

local save_atomically = {}

-- The owner would save the table by itself after a failure, and so store half of the change.
local OWNED = "document %d is a leased table; trade with"
  .. " client:transact({ lease, { coll, key } }, fn) (see CHANGELOG.md)"

local function first_failed(items)
  for _, item in ipairs(items) do
    if item.problem then
      return item
    end
  end
end

---Returns the table that it failed on, if it did.
local function save_together(call, items)
  local writes, is_needed, grown = {}, false, 0
  for i, item in ipairs(items) do
    writes[i], item.problem = saving.prepare(item, {})
    is_needed = is_needed or writes[i] ~= false or not item.settled
    if writes[i] == false then
      writes[i], item.problem = write.new(item.coll.rules:touch(item.key))
    elseif writes[i] then
      grown = grown + math.max(#writes[i].state - #item.key, 0)
      item.problem = budget.check(grown)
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
    open_write.absorb(item, writes[i])
  end
  local culprit = items[whole.culprit]
  culprit.problem = problem
  if problem and problem.kind == "missed" then
    culprit.problem = conflict.explain(call, { culprit }) or culprit.problem
    call.client.counts.conflicts = call.client.counts.conflicts + 1
  end
  return problem and culprit
end

---@param call mongo_occ.Call
---@param docs table[] At least one.
---@return mongo_occ.Saving? failed The table that it failed on.
function save_atomically.run(call, docs)
  local items, states = saving.items(call, docs), {}
  for i, item in ipairs(items) do
    if item.record.owner then
      check.misuse(OWNED, i)
    end
    states[i] = item.key
  end
  write.check_members(call, items, states)
  if not first_failed(items) then
    open_write.settle(call, items)
  end
  local failed = first_failed(items) or save_together(call, items)
  return failed and saving.finish(failed, true)
end

return save_atomically
