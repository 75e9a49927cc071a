-- A table has at most one write whose fate is open, which its record keeps. A call first sees that
-- write to its end, whether another save is waiting for it, was killed, or returned `unknown`. So
-- calls on one table queue, and none needs a lock that a killed caller could keep.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local owner = require("mongo_occ.store.owner")
local read = require("mongo_occ.store.read")
local write = require("mongo_occ.store.write")

local open_write = {}

---The open writes that the program did not ask for, and so is not told of.
open_write.automatic = setmetatable({}, { __mode = "k" })

local IN_DOUBT = "; if saving again cannot tell, look at the stored document, then call"
  .. ' refresh(doc, { assume = "landed" }) or refresh(doc, { assume = "lost" })'
local UNENDED = "an earlier save of this table has not ended"

---Moves a table to its write's state if that landed, and forgets the write unless its fate is open.
---@param item mongo_occ.Saving
---@param made mongo_occ.Write
function open_write.absorb(item, made)
  local record, whole = item.record, made.whole or made
  if record.write == made and not whole.job then
    record.write = nil
    if not whole.problem and not rawequal(made.state, record.state) then
      record.state, record.shared = made.state, nil
      item.doc[item.coll.field] = held.version(item.coll, made.state)
    end
    owner.of(record):after_write(item.coll, item.doc, not whole.problem)
  end
end

---While a document has the version that a write in doubt names, that write has not landed but
---still can. This stores the same content under a new version, so that it never can.
---@param call mongo_occ.Call
---@param coll mongo_occ.Collection
---@param stored mongo_occ.State
---@return mongo_occ.State?, mongo_occ.Failure?
function open_write.shut_out(call, coll, stored)
  local after, job =
    coll.rules:edit(coll.layout, stored, held.decode(coll, stored), "overwrites", nil, true)
  local made, problem = write.new(after and job, after or job)
  problem = problem or write.send(call, made --[[@as mongo_occ.Write]])
  if problem and problem.kind == "missed" then
    problem = failure.new("unknown", "the save in doubt may have landed just now")
  end
  return made and made.state or nil, problem
end

---Whether a write from the table's state misses on this document, which still has that version.
local function is_stuck(item, stored)
  local rules, state = item.coll.rules, item.record.state
  return rules:etag(state) == rules:etag(stored)
    and not (owner.of(item.record):holds(stored) and rules:has_same_values(state, stored))
end

---Only a new version proves that a write is lost. So an owner's write stays in doubt if it misses
---on a value that changed without the version, or because the ownership has ended. This shuts such
---writes out, and clears their tables' problems so that `settle` can ask again.
---@param call mongo_occ.Call
---@param doubted mongo_occ.Saving[]
function open_write.shut_out_stuck(call, doubted)
  local targets = {}
  for i, item in ipairs(doubted) do
    targets[i] = { coll = item.coll, key = item.record.state }
  end
  local states = targets[1] and core.now() < call.deadline and read.many(call, targets, "all_seen")
  for i, stored in ipairs(states or {}) do
    local item = doubted[i]
    if stored and is_stuck(item, stored) then
      item.problem = select(2, open_write.shut_out(call, item.coll, stored)) and item.problem
    end
  end
end

---Sees the tables' open writes to their end. Afterwards each table has none, or has a problem. A
---write that did not land is no failure of this call: the table still has those edits.
---@param call mongo_occ.Call
---@param items mongo_occ.Saving[]
function open_write.settle(call, items)
  local open, writes, earlier, doubted = {}, {}, {}, {}
  for _, item in ipairs(items) do
    local made = not item.problem and item.record.write
    if made then
      open[#open + 1], earlier[#open + 1], writes[#open + 1] = item, made, made.whole or made
    end
  end
  if not open[1] then
    return
  end
  write.send_all(call, writes, function(i, problem)
    local item, job = open[i], writes[i].job
    open_write.absorb(item, earlier[i])
    item.settled = item.settled or not (problem or open_write.automatic[earlier[i]])
    if job and job:limit() then
      item.problem = failure.new("unavailable", UNENDED)
    elseif job and item.record.write == earlier[i] then
      -- The document shows what became of an owner's write, so `assume` is never needed.
      item.advised = not item.record.owner and failure.advise(assert(problem), IN_DOUBT) or nil
      item.problem = item.advised or problem
      doubted[#doubted + 1] = item.record.owner and item
    end
  end)
  open_write.shut_out_stuck(call, doubted)
  return open_write.settle(call, items)
end

return open_write
