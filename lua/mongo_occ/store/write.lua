-- Guarded writes, alone or joined in a transaction, and what became of each.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local transport = require("mongo_occ.io.transport")

---@class mongo_occ.Write
---@field job? mongo_occ.Job Until its fate is known. One that ended `unknown` can be sent again.
---@field state mongo_occ.State|false What is stored once it lands.
---@field problem? mongo_occ.Failure Of kind "missed" where the guard did not match.
---@field returned? boolean Its state came in the reply.
---@field count? integer The documents that it matched.
---@field members? mongo_occ.Write[] Of a transaction.
---@field culprit? integer The place of the member that a transaction failed on.
---@field whole? mongo_occ.Write The transaction that it is a member of, which has its fate.

local write = {}

---Takes what one of the methods of `coll.rules` that make a write has returned.
---@param job? mongo_occ.Job
---@param state any Or the message.
---@return mongo_occ.Write?, mongo_occ.Failure?
function write.new(job, state)
  if not job then
    return failure.invalid(state)
  end
  return { job = job, state = state, count = 0 }
end

---A transaction: all its members land, or none.
---@param members mongo_occ.Write[]
---@return mongo_occ.Write
function write.join(members)
  local whole, jobs = { members = members, state = false }, {}
  for i, member in ipairs(members) do
    jobs[i], member.job, member.whole = member.job, nil, whole
  end
  whole.job = core.transaction(jobs)
  return whole
end

---Fails a transaction that has not been sent.
---@param whole mongo_occ.Write
---@param problem mongo_occ.Failure
---@param culprit integer
function write.cancel(whole, problem, culprit)
  whole.job, whole.problem, whole.culprit = nil, problem, culprit
end

---Raises unless the documents are all the call's client's, and all different.
---@param call mongo_occ.Call
---@param targets mongo_occ.Target[]
---@param states? mongo_occ.State[] Which show their `_id`s, where keys alone may not.
function write.check_members(call, targets, states)
  local seen = {}
  for i, target in ipairs(targets) do
    local key = states and core.id_key(states[i]) or target.key
    -- In another scope, the same key can name another document.
    local identity = target.coll.place
      .. core.identity(key)
      .. (not states and target.coll.scope or "")
    if target.coll.client ~= call.client then
      check.misuse("document %d belongs to another client", i)
    elseif seen[identity] then
      check.misuse("entries %d and %d are the same document", seen[identity], i)
    end
    seen[identity] = i
  end
end

local function land(self, returned)
  if returned then
    self.state, self.returned = returned, true
  end
end

---Takes in what came of a write that has been waited for. Several saves may ask about one write.
---@param call mongo_occ.Call
---@param self mongo_occ.Write
---@param accepted boolean
---@return mongo_occ.Failure? problem Nil if it landed.
function write.conclude(call, self, accepted)
  local job = self.job
  if not job then
    return self.problem
  end
  local returned, problem, count = transport.result(call, job, accepted)
  self.job = problem and problem.kind == "unknown" and job or nil
  self.problem, self.count, self.culprit = problem, count, self.members and count + 1
  if not problem then
    local members = self.members
    land(members and members[1] or self, returned)
    for i = 2, members and #members or 0 do
      land(self.members[i], job:next())
    end
    call.client.counts.commits = call.client.counts.commits + 1
  end
  return problem
end

---@param call mongo_occ.Call
---@param self mongo_occ.Write
---@return mongo_occ.Failure? problem Nil if it landed.
function write.send(call, self)
  return write.conclude(call, self, not self.job or transport.run(call, self.job))
end

---Sends writes, each under its own guard. `take` is called as each ends.
---@param call mongo_occ.Call
---@param writes mongo_occ.Write[]
---@param take fun(place: integer, problem: mongo_occ.Failure?)
function write.send_all(call, writes, take)
  local jobs = {}
  for i, one in ipairs(writes) do
    jobs[i] = one.job or core.ENDED
    host.breathe(call.client.host)
  end
  transport.run_all(call, jobs, function(i, accepted)
    take(i, write.conclude(call, writes[i], accepted))
  end)
end

return write
