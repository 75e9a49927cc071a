-- Fair turns. A writer that keeps losing marks the document, and other fair writers wait for it.
-- The mark is only advice, so a failure to set or remove one is ignored.

local core = require("mongo_occ.core")
local host = require("mongo_occ.host")
local leased = require("mongo_occ.store.leased")
local step = require("mongo_occ.store.step")
local transport = require("mongo_occ.io.transport")

---The access of one call, or of one lane, to a document of a fair collection.
---@class mongo_occ.Turn: mongo_occ.Access
---@field package losses integer Races lost in a row.
---@field package mark? string The one that it last tried to set.
local Turn = {}
Turn.__index = Turn

local turn = {}

-- A writer asks for a turn once it has lost this often.
turn.LOSSES = 3

local NOTE = "turn"
-- A writer that has watched one mark for this long removes it.
local LONGEST_TURN = 1
-- The waits between looks at a marked document.
local LOOK_BASE, LOOK_CAP = 0.004, 0.05

---@return mongo_occ.Turn
function turn.new()
  return setmetatable({ losses = 0 }, Turn)
end

local function swap(call, task, state, from, to)
  return select(2, transport.fetch(call, task.coll.rules:swap_note(state, NOTE, from, to))) == nil
end

local function claim(self, call, task, state)
  local began = core.now()
  self.mark = core.encode({ id = (core.object_id()) })
  if swap(call, task, state, nil, self.mark) then
    -- Writers that read just before the mark are about to commit. Let them.
    local now = core.now()
    host.sleep(call.client.host, math.min(2 * (now - began), LOOK_CAP, (call.deadline - now) / 4))
  end
end

---Reads the document to attempt. It first waits out another's turn, for at most half the time that
---is left, and takes a turn if one is due.
---@param call mongo_occ.Call
---@param task mongo_occ.Task
---@param freshness? mongo_occ.Freshness
---@return mongo_occ.State|false|nil, mongo_occ.Failure?
function Turn:read(call, task, freshness)
  local halfway = (core.now() + (call.earliest_deadline or call.deadline)) / 2
  local is_due, watched, ends, looks = self.losses >= turn.LOSSES, nil, 0, 0
  self.marked = nil
  while true do
    local state, problem = leased.read(call, task, freshness)
    local mark, now = state and task.coll.rules:note(state, NOTE), core.now()
    if mark and mark ~= self.mark then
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
      claim(self, call, task, state)
    else
      self.marked = mark and state or nil
      return state, problem
    end
  end
end

---Ends its turn, if it has one, without a commit.
---@param call mongo_occ.Call
---@param task mongo_occ.Task
function Turn:give_back(call, task)
  if self.marked then
    swap(call, task, self.marked, self.mark, nil)
    self.marked, self.losses = nil, 0
  end
end

---As `step.commit`, and the same write ends its turn.
---@param call mongo_occ.Call
---@param task mongo_occ.Task
---@param before mongo_occ.State|false
---@param proposal mongo_occ.Proposal
---@return mongo_occ.State|false|nil, mongo_occ.Failure?
function Turn:commit(call, task, before, proposal)
  if self.marked and proposal.state then
    proposal = { state = task.coll.rules:with_note(proposal.state, NOTE) }
  end
  local stored, problem = step.commit(call, task, before, proposal)
  if not problem then
    self.marked, self.losses = nil, 0
  elseif problem.kind == "missed" then
    self.losses = self.losses + 1
  else
    self:give_back(call, task)
  end
  return stored, problem
end

return turn
