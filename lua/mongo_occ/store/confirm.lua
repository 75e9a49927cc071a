-- A call that succeeds without writing reports a write as done. No write has shown that its read
-- was current, and a primary that has been replaced still answers reads. So a majority is asked.

local failure = require("mongo_occ.failure")
local read = require("mongo_occ.store.read")

local confirm = {}

---Whether such a success needs a second read.
---@param call mongo_occ.Call
---@return boolean
function confirm.is_needed(call)
  return call.freshness ~= "linearizable" and call.client.pool:may_read_stale()
end

---Another program may change a value and leave the version alone, so both are compared.
---@param coll mongo_occ.Collection
---@param seen mongo_occ.State|false
---@param stored mongo_occ.State|false
---@return boolean
function confirm.is_unchanged(coll, seen, stored)
  return read.confirms(coll, seen, stored)
    and (not seen or coll.rules:has_same_values(seen, stored))
end

---Gives each task's proposal a failure unless its state is what is stored. After a miss the call
---reads in this way from the start, so that a busy document cannot make it miss again.
---@param call mongo_occ.Call
---@param tasks mongo_occ.Task[]
---@return mongo_occ.Failure? unread
function confirm.proposals(call, tasks)
  local states, unread = read.many(call, tasks, "linearizable")
  for i, task in ipairs(tasks) do
    local proposal = assert(task.proposal)
    if not states then
      proposal.failure = unread
    elseif not confirm.is_unchanged(task.coll, proposal.state, states[i]) then
      proposal.failure, call.freshness = failure.missed(), "linearizable"
    end
  end
  return unread
end

return confirm
