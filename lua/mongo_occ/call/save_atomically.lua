-- Saves held documents in one transaction.

local budget = require("mongo_occ.store.budget")
local conflict = require("mongo_occ.store.conflict")
local saving = require("mongo_occ.call.saving")
local transfer = require("mongo_occ.call.transfer")
local write = require("mongo_occ.store.write")

local save_atomically = {}

local function first_failed(items)
  for _, item in ipairs(items) do
    if item.problem then
      return item
    end
  end
end

---Returns a table whose last transfer is still in doubt, if there is one.
local function recall(items)
  for _, item in ipairs(items) do
    local unknown = transfer.recall(item)
    if unknown then
      item.problem = item.problem and item.problem.kind == "unknown" and item.problem or unknown
      return item
    end
  end
end

---Takes a table's mark back from a later call that has failed. One that is under way keeps it.
local function mark(call, item)
  local fence = item.record.fence
  if fence and not item.unedited and (not fence.transfer or fence.transfer.has_failed) then
    fence.transfer = call.transfer
  end
end

---Returns the table that it failed on, if it did.
local function save_together(call, items)
  local writes, is_needed, grown = {}, false, 0
  for i, item in ipairs(items) do
    writes[i], item.problem = saving.prepare(call, item)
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
  call.transfer.whole = whole
  for i, item in ipairs(items) do
    item.record.write = writes[i]
    mark(call, item)
  end
  local problem = write.send(call, whole)
  for i, item in ipairs(items) do
    if problem then
      mark(call, item)
    end
    saving.absorb(item, writes[i])
    if whole.job and item.record.fence then
      item.record.fence.doubted = whole
    end
  end
  local culprit = items[whole.culprit]
  culprit.problem = problem
  if problem and problem.kind == "missed" then
    culprit.problem = conflict.explain(call, { culprit }) or culprit.problem
    call.client.counts.conflicts = call.client.counts.conflicts + 1
  end
  return problem and culprit
end

---@param call mongo_occ.SaveCall
---@param docs table[] At least one.
---@return mongo_occ.Saving? failed The table that it failed on.
function save_atomically.run(call, docs)
  -- Before anything can wait: from here on, a lease must not save its table by itself.
  call.transfer = transfer.begin(docs)
  local items, states = saving.items(call, docs), {}
  for i, item in ipairs(items) do
    states[i] = item.key
  end
  write.check_members(call, items, states)
  if not first_failed(items) then
    saving.settle(call, items)
  end
  local failed = recall(items) or first_failed(items) or save_together(call, items)
  call.transfer.has_failed = failed and failed.problem.kind ~= "unknown"
  return failed and saving.finish(failed, true)
end

return save_atomically
