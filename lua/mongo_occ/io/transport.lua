-- Runs jobs on the client's pool, and waits for them the way its host does.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local inbox = require("mongo_occ.io.inbox")

---What C made of one attempt. Besides "done" and "missed", a verdict is a kind of failure.
---@class mongo_occ.Outcome
---@field verdict string
---@field documents? string[]
---@field transient? boolean Sending it again may end differently.
---@field message? string
---@field code? integer

---@class mongo_occ.Request
---@field kind "find"|"fetch"|"query"|"command"|"write"|"transaction"
---@field parts string[]
---@field impatient? boolean Its reply is worth waiting for only half of the time left.

---A request on its way.
---@class mongo_occ.Flight
---@field limit number When its caller stops waiting.
---@field job? any
---@field outcomes? mongo_occ.Outcome[]
---@field inbox? mongo_occ.Inbox
---@field number? number
---@field event? mongo_occ.Event

local transport = {}

local now = core.now

-- A write sent just before its deadline gets this long to be answered, instead of ending unknown.
local GRACE = 0.25
local WRITES = { write = true, transaction = true, command = true }

-- How many of one call's jobs are in flight together, so that it leaves threads for other calls.
local WINDOW = 16

local CLOSED = { verdict = "closed", message = "the client is closed" }
local OVERLOADED =
  { verdict = "overloaded", message = "the queue is full; raise max_queue or threads" }
local LATE = { verdict = "unavailable", message = "the time ran out before it was sent" }

transport.GRACE = GRACE

local function refused(request, outcome)
  local outcomes = {}
  for i = 1, #request.parts do
    outcomes[i] = outcome
  end
  return { outcomes = outcomes, limit = 0 }
end

---@param client mongo_occ.Client
---@param request mongo_occ.Request
---@param deadline number
---@return mongo_occ.Flight
function transport.start(client, request, deadline)
  local suspends, began = host.suspends(client.host), now()
  if client.closed or began >= deadline then
    return refused(request, client.closed and CLOSED or LATE)
  end
  local limit = WRITES[request.kind] and deadline + GRACE or deadline
  if request.impatient and deadline - began > 2 * GRACE then
    limit = transport.halfway(deadline, GRACE)
  end
  local box, number = nil, nil
  if suspends then
    box = inbox.of(client.host)
    number = box.last_number + 1
    box.last_number = number
  end
  local job =
    core.submit(client.pool, request.kind, request.parts, deadline, box and box.handle, number)
  if not job then
    return refused(request, OVERLOADED)
  end
  local flight = { job = job, limit = limit, inbox = box, number = number }
  client.flights[flight] = true
  return flight
end

---Ends a flight now, with whatever is known.
---@param client mongo_occ.Client
---@param flight mongo_occ.Flight
---@return mongo_occ.Outcome[]
function transport.land(client, flight)
  if not flight.outcomes then
    flight.outcomes, flight.job, client.flights[flight] = flight.job:finish(), nil, nil
    for i = 1, client.closed and #flight.outcomes or 0 do
      if flight.outcomes[i].verdict == "unavailable" then
        flight.outcomes[i] = CLOSED
      end
    end
  end
  return flight.outcomes
end

---@param flight mongo_occ.Flight
---@return boolean
function transport.has_arrived(flight)
  return flight.outcomes ~= nil or flight.job:is_done()
end

-- The flight that each coroutine last waited for.
local awaited = setmetatable({}, { __mode = "kv" })

---Whether a coroutine is waiting for a reply that has not come.
---@param thread thread
---@return boolean
function transport.holds(thread)
  local flight = awaited[thread]
  return flight ~= nil and not transport.has_arrived(flight)
end

local function suspend(client, flight)
  local box, thread = flight.inbox, coroutine.running()
  flight.event, awaited[thread] = client.host.event(), flight
  while not transport.has_arrived(flight) and now() < flight.limit do
    box:expect(flight)
    client.host.watch(box)
    -- Watching may have yielded, and a wake with nobody waiting can be lost.
    if not transport.has_arrived(flight) then
      host.wait_until(flight.event, flight.limit)
    end
  end
  box:forget(flight)
end

---@param client mongo_occ.Client
---@param flight mongo_occ.Flight
---@return mongo_occ.Outcome[]
function transport.finish(client, flight)
  if flight.inbox then
    suspend(client, flight)
  elseif flight.job then
    flight.job:block(flight.limit)
  end
  return transport.land(client, flight)
end

---Runs requests side by side.
---@param client mongo_occ.Client
---@param requests mongo_occ.Request[]
---@param deadline number
---@param on_start? fun(request: any, flight: mongo_occ.Flight)
---@return mongo_occ.Outcome[][]
function transport.run(client, requests, deadline, on_start)
  local flights, results, window = {}, {}, math.min(WINDOW, client.threads)
  for i = 1, #requests do
    for ahead = #flights + 1, math.min(i + window - 1, #requests) do
      flights[ahead] = transport.start(client, requests[ahead], deadline)
      if on_start then
        on_start(requests[ahead], flights[ahead])
      end
    end
    results[i] = transport.finish(client, flights[i])
  end
  return results
end

---A limit for a read that leaves time for another, since its connection may have gone silent.
---@param deadline number
---@param least number The seconds that it gets in any case, if there are so many.
---@return number
function transport.halfway(deadline, least)
  local began = now()
  return math.min(deadline, began + math.max(least, (deadline - began) / 2))
end

---Waits before sending something again after a fault. False if there is no time for that.
---@param client mongo_occ.Client
---@param round integer
---@param deadline number
---@return boolean
function transport.pause(client, round, deadline)
  local left = deadline - now()
  local delay = math.min(core.backoff(round, 0.01, 0.5), left / 2)
  if client.closed or left < 0.01 then
    return false
  end
  host.sleep(client.host, delay)
  return true
end

---Repeats a request for as long as it certainly came to nothing, and may do better.
local function insist(client, request, deadline, outcome)
  local round = 1
  while
    outcome.verdict == "unavailable"
    and outcome.transient
    and transport.pause(client, round, deadline)
  do
    outcome, round = transport.run(client, { request }, deadline)[1][1], round + 1
  end
  return outcome
end

---Runs requests that have one outcome each, through passing faults.
---@param client mongo_occ.Client
---@param requests mongo_occ.Request[]
---@param deadline number
---@return mongo_occ.Outcome[]
function transport.persist(client, requests, deadline)
  local outcomes = transport.run(client, requests, deadline)
  for i, request in ipairs(requests) do
    outcomes[i] = insist(client, request, deadline, outcomes[i][1])
  end
  return outcomes
end

---@param outcome mongo_occ.Outcome
---@return mongo_occ.Failure
function transport.failure(outcome)
  local message = outcome.message or outcome.verdict
  if outcome.verdict == "unknown" then
    message = "the write may or may not have landed: " .. message
  elseif outcome.verdict == "exists" then
    message = "a document with this _id exists"
  end
  local problem = failure.new(outcome.verdict --[[@as mongo_occ.Kind]], message)
  problem.code = outcome.code
  return problem
end

---The documents that one request yields.
---@param client mongo_occ.Client
---@param request mongo_occ.Request
---@param deadline number
---@return string[]?, mongo_occ.Failure?
function transport.fetch(client, request, deadline)
  local outcome = transport.persist(client, { request }, deadline)[1]
  if outcome.verdict == "done" then
    return outcome.documents
  end
  return nil, transport.failure(outcome)
end

---Ends every flight of a client that has been closed, and wakes their callers.
---@param client mongo_occ.Client
function transport.close(client)
  for flight in pairs(client.flights) do
    transport.land(client, flight)
    if flight.event then
      flight.event:wake()
    end
  end
  client.pool:close()
end

return transport
