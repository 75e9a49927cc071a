-- Fair turns. A writer that keeps losing marks the document, and other fair writers wait for it.
-- The mark is only advice, so a failure to set or remove one is ignored.

local core = require("mongo_occ.core")
local host = require("mongo_occ.host")
local read = require("mongo_occ.store.read")
local step = require("mongo_occ.store.step")
local transport = require("mongo_occ.io.transport")

---A lone call, or a lane.
---@class mongo_occ.Contender
---@field losses integer Races lost in a row.
---@field turn? string The mark that it last tried to set.
---@field marked? mongo_occ.State The last state that it read, if that has its mark.

local turn = {}

-- A writer asks for a turn once it has lost this often.
turn.LOSSES = 3

local NOTE = "turn"
-- A writer that has watched one mark for this long removes it.
local LONGEST_TURN = 1
-- The waits between looks at a marked document.
local LOOK_BASE, LOOK_CAP = 0.004, 0.05

local function swap(call, task, state, from, to)
  return select(2, transport.fetch(call, task.coll.rules:swap_note(state, NOTE, from, to))) == nil
end

local function claim(call, task, contender, state)
  local began = core.now()
  contender.turn = core.encode({ id = (core.object_id()) })
  if swap(call, task, state, nil, contender.turn) then
    -- Writers that read just before the mark are about to commit. Let them.
    local now = core.now()
    host.sleep(call.client.host, math.min(2 * (now - began), LOOK_CAP, (call.deadline - now) / 4))
  end
end

---Reads the document to attempt. On a fair collection it first waits out another's turn, for at
---most half the time that is left, and takes a turn if one is due.
---@param call mongo_occ.Call
---@param task mongo_occ.Task
---@param contender mongo_occ.Contender
---@param freshness? mongo_occ.Freshness
---@return mongo_occ.State|false|nil, mongo_occ.Failure?
function turn.read(call, task, contender, freshness)
  if not task.coll.fair then
    return read.one(call, task, freshness)
  end
  local halfway = (core.now() + (call.hastiest or call.deadline)) / 2
  local is_due, watched, ends, looks = contender.losses >= turn.LOSSES, nil, 0, 0
  contender.marked = nil
  while true do
    local state, problem = read.one(call, task, freshness)
    local mark, now = state and task.coll.rules:note(state, NOTE), core.now()
    if mark and mark ~= contender.turn then
      if mark ~= watched then
        watched, ends, looks = mark, math.min(now + LONGEST_TURN, halfway), 0
      end
      if now >= ends then
        swap(call, task, state, mark, nil)
        -- A write of the whole document would put the mark back.
        return task.coll.rules:with_note(state, NOTE)
      end
      looks = looks + 1
      host.sleep(call.client.host, math.min(core.backoff(looks, LOOK_BASE, LOOK_CAP), ends - now))
    elseif state and not mark and is_due then
      is_due = false
      claim(call, task, contender, state)
    else
      contender.marked = mark and state or nil
      return state, problem
    end
  end
end

---Ends the contender's turn, if it has one, without a commit.
---@param call mongo_occ.Call
---@param task mongo_occ.Task
---@param contender mongo_occ.Contender
function turn.give_back(call, task, contender)
  if contender.marked then
    swap(call, task, contender.marked, contender.turn, nil)
    contender.marked, contender.losses = nil, 0
  end
end

---As `step.commit`, and the same write ends the contender's turn.
---@param call mongo_occ.Call
---@param task mongo_occ.Task
---@param contender mongo_occ.Contender
---@param before mongo_occ.State|false
---@param proposal mongo_occ.Proposal
---@return mongo_occ.State|false|nil, mongo_occ.Failure?
function turn.commit(call, task, contender, before, proposal)
  if contender.marked and proposal.state then
    proposal = { state = task.coll.rules:with_note(proposal.state, NOTE) }
  end
  local stored, problem = step.commit(call, task, before, proposal)
  if not problem then
    contender.marked = nil
  elseif problem.kind ~= "missed" then
    turn.give_back(call, task, contender)
  end
  return stored, problem
end

return turn
