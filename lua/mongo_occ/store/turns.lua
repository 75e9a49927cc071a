-- Saves of one table take turns. A turn lapses by itself, since its caller can be killed.

local commit = require("mongo_occ.store.commit")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")

---@class mongo_occ.Turn
---@field lapses number
---@field settled? boolean Earlier saves are dealt with, so a record's write is this turn's.
---@field waiting mongo_occ.Event[]

local turns = {}

-- How often a waiting save looks whether the one ahead was killed with its reply on the way.
local LOOK = 0.25

local function turn_ahead(records)
  for _, record in ipairs(records) do
    local turn, write = record.turn, record.write and commit.whole(record.write)
    if turn and not (write and turn.settled and commit.recover(write)) then
      if core.now() < turn.lapses then
        return turn
      elseif write then
        commit.abandon(write)
      end
    end
  end
end

---Takes all the tables at once, so that two batches cannot wait for each other.
---@param client mongo_occ.Client
---@param records mongo_occ.Record[]
---@param deadline number
---@return mongo_occ.Turn?, mongo_occ.Failure?
function turns.take(client, records, deadline)
  local ahead, joined, event = turn_ahead(records), nil, nil
  while ahead do
    if core.now() >= deadline or not host.suspends(client.host) then
      return nil, failure.new("unavailable", "an earlier save of this table has not ended")
    end
    event = event or client.host.event()
    if ahead ~= joined then
      joined = ahead
      table.insert(ahead.waiting, event)
    end
    host.wait_until(event, math.min(deadline, core.now() + LOOK))
    ahead = turn_ahead(records)
  end
  local turn = { lapses = deadline + 1, waiting = {} }
  for _, record in ipairs(records) do
    record.turn = turn
  end
  return turn
end

---With nothing left to write, a killed caller need not hold the next save up for long.
---@param turn mongo_occ.Turn
function turns.shorten(turn)
  turn.lapses = math.min(turn.lapses, core.now() + 1)
end

local function release(turn, records, ok, ...)
  for _, record in ipairs(records) do
    -- An error can leave a write on its way, as a kill does.
    local flying = not ok and record.write and commit.whole(record.write).flight
    if record.turn == turn and not flying then
      record.turn = nil
    end
  end
  for _, event in ipairs(turn.waiting) do
    event:wake()
  end
  if not ok then
    error((...), 0)
  end
  return ...
end

---Runs a task, and ends the turn however that ends.
---@param turn mongo_occ.Turn
---@param records mongo_occ.Record[]
---@param task function
---@param ... any
---@return any ...
function turns.run(turn, records, task, ...)
  local protect = core.can_yield() and host.protect or pcall
  return release(turn, records, protect(task, ...))
end

return turns
