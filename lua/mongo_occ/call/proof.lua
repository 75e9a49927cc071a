-- A lease's write needs no reply: its document shows which of the lease's writes landed last. So a
-- call waits for one only briefly, and then reads.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local read = require("mongo_occ.store.read")
local transport = require("mongo_occ.io.transport")
local write = require("mongo_occ.store.write")

---@class mongo_occ.Call
---@field patience? number How long it waits for a lease's write before it reads the document.

local proof = {}

-- In seconds. It doubles within a call, so that a server that is merely slow gets to answer.
local PATIENCE = 1
-- A large batch has longer gaps between replies, and reading it all back would slow it further.
local PATIENCE_PER_WRITE = 0.0005

---Whether a read can end a doubt about the table's open write.
---@param record mongo_occ.Record
---@return boolean
function proof.is_possible(record)
  return record.owner ~= nil and record.write ~= nil and not record.write.whole
end

local function end_of_wait(call, patience, count)
  local now = core.now()
  local extra = math.min(count * PATIENCE_PER_WRITE, math.max(0, call.deadline - now) / 3)
  return math.min(call.deadline, now + patience + extra)
end

---As `write.send_all`, but it stops waiting once the replies stop coming. The writes go on, and
---`take` is told that there is time left to read.
---@param call mongo_occ.Call
---@param writes mongo_occ.Write[]
---@param take fun(place: integer, problem: mongo_occ.Failure?, is_early: boolean?)
function proof.send(call, writes, take)
  local jobs = {}
  for i, one in ipairs(writes) do
    jobs[i] = one.job or core.ENDED
  end
  transport.start(call, jobs, 1, #jobs)
  local patience, brief = call.patience or PATIENCE, setmetatable({}, { __index = call })
  brief.deadline = end_of_wait(call, patience, #writes)
  write.send_all(brief, writes, function(i, problem)
    local is_early = brief.deadline < call.deadline
    if writes[i].job then
      call.patience = 2 * patience
    else
      brief.deadline = end_of_wait(call, patience, #writes)
    end
    take(i, problem, is_early)
  end)
end

---Returns whether the stored document has shown the write's fate.
local function conclude(doubt, stored)
  local fence, made, counts = doubt.item.record.owner.fence, doubt.made, doubt.coll.client.counts
  local landed = fence:has_landed(doubt.key, made.state, stored)
  if landed ~= nil then
    made.job:stop()
    made.job, made.problem = nil, not landed and failure.missed() or nil
    counts.commits = counts.commits + (landed and 1 or 0)
  elseif stored then
    fence:refuse(stored)
  else
    fence:lose("has gone with its document")
  end
  return landed ~= nil
end

---Reads the documents of the leased tables whose writes are in doubt.
---@param call mongo_occ.Call
---@param items mongo_occ.Saving[]
---@param take fun(item: mongo_occ.Saving, made: mongo_occ.Write) For each doubt that this ends.
function proof.seek(call, items, take)
  local doubts = {}
  for _, item in ipairs(items) do
    local made = proof.is_possible(item.record) and item.record.write
    if made and made.job and made.problem then
      doubts[#doubts + 1] = { coll = item.coll, key = item.record.state, item = item, made = made }
    end
  end
  for i, stored in ipairs(doubts[1] and read.many(call, doubts, "all_seen") or {}) do
    local doubt = doubts[i]
    if doubt.made.job and conclude(doubt, stored) then -- Its reply may have come meanwhile.
      take(doubt.item, doubt.made)
    end
  end
end

return proof
