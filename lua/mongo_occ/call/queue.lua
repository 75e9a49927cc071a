-- Transactions of one process that have lost a race for a document go at it one at a time.
--
-- The server aborts all but one of the transactions that meet on a document, so a crowd that only
-- backs off spends its time on losers. The queue is on the process's board, so it spans Lua states.
-- It is only advice: a place expires, and so a caller that is killed or slow holds nobody for long.

local core = require("mongo_occ.core")
local host = require("mongo_occ.host")

local queue = {}

-- While this is on the board, somebody waits for some document.
local ANY = "transactions wait"
-- In seconds: how long a place lasts, and the waits between looks at it.
local PLACE, LOOK_BASE, LOOK_CAP = 0.5, 0.004, 0.05
-- The share of its remaining time that a call waits at most.
local PATIENCE = 0.875

local function name_of(call, task)
  local coll = task.coll
  return core.digest(
    call.client.hosts .. coll.place .. (coll.scope or "") .. core.identity(task.key)
  )
end

---The first of the documents that others are waiting for.
local function find_awaited(call, tasks)
  for _, task in ipairs(core.board_get(ANY) > 0 and tasks or {}) do
    local name = name_of(call, task)
    if core.board_get("awaited " .. name) > 0 then
      return name
    end
  end
end

---Waits until an attempt may go ahead. Give the results to `leave` after it.
---@param call mongo_occ.Call
---@param tasks mongo_occ.Task[]
---@param lost? mongo_occ.Task The one on which the last attempt missed.
---@return string? place, number? expiry
function queue.enter(call, tasks, lost)
  local awaited = find_awaited(call, tasks)
  local name = awaited or lost and name_of(call, lost)
  if not name then
    return nil
  end
  local place, now = "attempt " .. name, core.now()
  local limit = now + (call.deadline - now) * PATIENCE
  -- One who finds others waiting lets them look first, or a loop would keep the place.
  for looks = 1, math.huge do
    if not (awaited and looks == 1) and core.board_put(place, now + PLACE, true) then
      return place, now + PLACE
    elseif now >= limit then
      return nil
    elseif looks > 1 or not awaited then
      core.board_put(ANY, now + 2 * LOOK_CAP)
      core.board_put("awaited " .. name, now + 2 * LOOK_CAP)
    end
    host.sleep(call.client.host, math.min(core.backoff(looks, LOOK_BASE, LOOK_CAP), limit - now))
    now = core.now()
    call.began = now -- An attempt that this wait leaves little time says nothing about the server.
  end
end

---@param place? string
---@param expiry? number
function queue.leave(place, expiry)
  if place and core.board_get(place) == expiry then
    core.board_put(place, 0)
  end
end

return queue
