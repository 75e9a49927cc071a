-- Sends what one run of a `transact`'s function has come to, as one transaction.

local conflict = require("mongo_occ.store.conflict")
local further = require("mongo_occ.call.further")
local write = require("mongo_occ.store.write")

local commit = {}

---The entries come first, so a further write fails only on what a current function run asked for.
---@param call mongo_occ.Call
---@param entries mongo_occ.Entry[]
---@param items mongo_occ.Further[]
---@return mongo_occ.Write[] members
---@return any[] parts The entry or item that each is for. After a problem, the last is to blame.
---@return mongo_occ.Failure?
local function make_members(call, entries, items)
  local members, parts, latest = {}, {}, {}
  for _, entry in ipairs(entries) do
    local problem = entry:write()
    parts[#parts + 1], members[#parts + 1] = entry, entry.made
    if problem then
      return members, parts, problem
    end
    if items[1] then
      local identity = further.identity(entry.task.coll, entry.opened)
      latest[identity] = { state = not entry.proposal.deleted and entry.made.state, entry = entry }
    end
  end
  for _, entry in ipairs(entries) do
    local clean_up = entry:clean_up()
    parts[#parts + 1], members[#parts + 1] = clean_up and entry, clean_up
  end
  for _, item in ipairs(items) do
    local made, problem = further.write(call, item, latest)
    parts[#parts + 1], members[#parts + 1] = item, made
    if problem then
      return members, parts, problem
    end
  end
  return members, parts
end

---@param entries mongo_occ.Entry[]
---@return mongo_occ.Write whole
local function send(call, entries, members)
  local whole = write.join(members)
  for place, entry in ipairs(entries) do
    local problem = entry:begin()
    if problem then
      write.cancel(whole, problem, place)
      break
    end
  end
  write.send(call, whole)
  for _, entry in ipairs(entries) do
    entry:finish()
  end
  return whole
end

---@param call mongo_occ.Call
---@param entries mongo_occ.Entry[] Closed.
---@param items mongo_occ.Further[]
---@param after_miss? boolean
---@return mongo_occ.Failure?, mongo_occ.Task? culprit
function commit.run(call, entries, items, after_miss)
  local unread, culprit = further.read(call, items, after_miss)
  if unread then
    return unread, culprit
  end
  local members, parts, problem = make_members(call, entries, items)
  if problem then
    return problem, parts[#parts].task
  end
  local whole = send(call, entries, members)
  problem = whole.problem
  if not problem then
    return nil
  end
  local part = parts[whole.culprit] or entries[1]
  if part.change and problem.kind == "missed" then
    problem = further.take_miss(part, problem)
    if not problem then
      return commit.run(call, entries, items, true)
    end
  elseif part.proposal and part.proposal.created then
    problem = conflict.of_creator(call, part.task, problem)
  end
  return problem, part.task
end

return commit
