-- Transactions of one process that have lost a race for a document go at it one at a time, in the
-- order in which they came.
--
-- The server aborts all but one of the transactions that meet on a document, so a crowd that only
-- backs off spends its time on losers. The turn is on the process's board, so it spans Lua states.
-- It is only advice: a turn expires, and so a caller that is killed or slow holds nobody for long.

local core = require("mongo_occ.core")
local transport = require("mongo_occ.io.transport")

local queue = {}

-- While this is on the board, some document may have a queue.
local ANY = "transactions wait"
-- In seconds: how long a turn lasts, and how long it is kept for a waiter who has been woken.
local TURN, OFFER = 0.5, 0.05
-- A waiter looks for an expired turn this often, at first. One that has stopped looking has been
-- killed, and is passed over.
local LOOK = 0.1
-- The share of its remaining time that a call waits at most.
local PATIENCE = 0.875

local function name_of(call, task)
  local coll = task.coll
  return "turn "
    .. core.digest(call.client.hosts .. coll.place .. (coll.scope or "") .. core.identity(task.key))
end

---The first of the documents at which another call has the turn.
local function find_taken(call, tasks)
  for _, task in ipairs(core.board_get(ANY) > 0 and tasks or {}) do
    local name = name_of(call, task)
    if core.board_get(name) > 0 then
      return name
    end
  end
end

---Waits until an attempt may go ahead. Give the results to `leave` after it.
---@param call mongo_occ.Call
---@param tasks mongo_occ.Task[]
---@param lost? mongo_occ.Task The one on which the last attempt missed.
---@return string? turn, number? expiry
function queue.enter(call, tasks, lost)
  local name = find_taken(call, tasks) or lost and name_of(call, lost)
  if not name then
    return nil
  end
  local client, since, is_offered = call.client, core.now(), false
  local now, limit = since, since + (call.deadline - since) * PATIENCE
  for looks = 1, math.huge do
    if core.board_put(name, now + TURN, not is_offered) then
      core.board_put(ANY, now + TURN + OFFER)
      return name, now + TURN
    elseif now >= limit or transport.refuse_listener(client) then
      return nil
    end
    local look = math.min(now + math.min(LOOK * looks, TURN), limit)
    local bell = core.bell(client.pool, name, look, since)
    if core.board_get(name) == 0 then
      bell:stop() -- Another thread has left since the look, and found no bell to ring.
    end
    transport.listen({ client = client, deadline = look } --[[@as any]], bell)
    now, is_offered = core.now(), bell:has_rung()
    call.began = now -- An attempt that this wait leaves little time says nothing about the server.
  end
end

---Hands the turn on. It is never free meanwhile, or a caller in a loop would keep it.
---@param turn string
---@param expiry? number
function queue.leave(turn, expiry)
  if core.board_get(turn) == expiry then
    core.board_put(turn, core.now() + OFFER)
    if not core.ring(turn) then
      core.board_put(turn, 0)
      core.ring(turn) -- For another thread's waiter that has come between these steps.
    end
  end
end

return queue
