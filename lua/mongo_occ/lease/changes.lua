-- Brings other writers' changes to leases. Each has a waiter in its collection's feed.

local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local host = require("mongo_occ.host")
local inbox = require("mongo_occ.io.inbox")
local log = require("mongo_occ.lease.log")
local options = require("mongo_occ.options")
local refresh = require("mongo_occ.call.refresh")
local saving = require("mongo_occ.call.saving")

local changes = {}

-- A document that is made again can have the same version, but not the same lease.
local ID = "_occ.lease.id"
-- In seconds. The event of a lease's own save can come this much sooner than the reply.
local PATIENCE = 0.1

---Sees that a held lease has a waiter, which knows its latest state.
---@param lease mongo_occ.Lease
---@param stored? mongo_occ.State|false A later state, which the table could not take in.
function changes.listen(lease, stored)
  stored = lease.state == "held" and (stored or lease.record.state)
  if not stored or lease.waiter and lease.waiter:know(stored) then
    return
  elseif not lease.fence:holds(lease.record.state) then
    return -- Its release has landed.
  end
  local client, keeper = lease.holder.client, lease.holder.keeper --[[@as any]]
  lease.waiter = core.waiter(client.pool, lease.coll.rules, math.huge, stored, nil, ID, PATIENCE)
  if client.host.spawn and not inbox.of(client.host):expect(lease.waiter, keeper) then
    keeper:wake()
  end
end

---For a keeper that is about to sleep: its host must watch for the waiters' ends.
---@param adapter mongo_occ.Host
function changes.watch(adapter)
  adapter.watch(inbox.of(adapter))
end

local function take_in_group(coll, leases, deadline)
  local call, docs = context.begin(coll.client, coll.defaults, nil, options.save, coll), {}
  call.deadline = leases[1].holder:begin(deadline).deadline
  for i, lease in ipairs(leases) do
    docs[i] = lease.doc
  end
  local items, how = saving.items(call, docs), refresh.options(call, true)
  refresh.pull(call, items, function()
    return how
  end)
  return items, log.make_room(call, items)
end

---Merges the stored documents into the tables, and saves nothing. What cannot be merged is left to
---the next save, which reports it.
---@param leases mongo_occ.Lease[]
---@param deadline? number
---@return table<mongo_occ.Lease, mongo_occ.Failure> problems
function changes.take_in(leases, deadline)
  local groups, problems = {}, {}
  for _, lease in ipairs(leases) do
    local coll = lease.record.coll.whole or lease.record.coll
    groups[coll] = groups[coll] or {}
    table.insert(groups[coll], lease)
  end
  for coll, group in pairs(groups) do
    local items, tries_again = take_in_group(coll, group, deadline)
    for i, item in ipairs(items) do
      local lease = group[i]
      -- After a read that failed, the new waiter ends once the server is back.
      if not tries_again[item] then
        changes.listen(lease, item.problem and item.stored)
      end
      problems[lease] = saving.finish(item).problem
      host.breathe(coll.client.host)
    end
  end
  return problems
end

return changes
