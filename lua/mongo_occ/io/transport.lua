-- Submits jobs to the client's pool, and waits for them the way its host does. The pool itself
-- tries a job again after a fault, until it is concluded or its deadline has passed.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local inbox = require("mongo_occ.io.inbox")
local notice = require("mongo_occ.notice")
local server_text = require("mongo_occ.io.server_text")

---One operation, as C makes it.
---@class mongo_occ.Job
---@field limit fun(self): number? When to stop waiting for it; nil if it is not in a pool.
---@field block fun(self, moment: number)
---@field watch fun(self, inbox: any): number?
---@field stop fun(self)
---@field add_evidence fun(self, landed: string, lost?: string) Signs, before it is submitted.
---@field is_traceless fun(self): boolean Its document has been read, and showed none of its signs.
---@field result fun(self): any, integer, string?, string?, integer?, string?, mongo_occ.State?
---@field next fun(self): mongo_occ.State|false Its documents after the first.

---A list of jobs that is submitted in parts. They share a few commands and threads, as one would.
---@class mongo_occ.JobBatch
---@field size integer How many jobs it will have.
---@field submitted integer
---@field number number What the pool knows it by, or 0.

local transport = {}

local now, notice_count = core.now, core.notice_count

-- Submitting more jobs than this at once would hold an event loop up.
local CHUNK = 20000
-- How many seconds a call waits before it passes on notices, such as the one that says why.
local SPELL = 1

local function pass_on_notices(client)
  local loop = client.may_block_loop and host.running_loop()
  if loop then
    client.may_block_loop = false
    local message = 'a call has blocked the %s loop; pass host = "%s" to occ.connect'
    notice.tell(client, "blocked_loop", message:format(loop, loop))
  end
  if client.noticed ~= notice_count() then
    notice.collect(client)
  end
end

local function suspend(call, job, event, moment)
  local adapter = call.client.host
  local box = inbox.of(adapter)
  call.last_job = job
  while now() < moment and box:expect(job, event) do
    adapter.watch(box)
    -- Watching may have yielded, and a wake with nobody waiting can be lost.
    if box:expect(job, event) then
      host.wait_until(event, moment)
    end
  end
end

---Waits until a job ends. One that another call has submitted may outlast this call's deadline.
---@param call mongo_occ.Call
---@param job mongo_occ.Job
local function await(call, job, suspends)
  local limit, patience = job:limit(), call.deadline + core.GRACE
  local event = limit and suspends and call.client.host.event()
  while limit do
    local moment = now()
    if moment >= limit then
      return job:stop()
    elseif moment >= patience then
      return
    elseif event then
      suspend(call, job, event, math.min(limit, patience, moment + SPELL))
    else
      job:block(math.min(limit, patience, moment + SPELL))
    end
    pass_on_notices(call.client)
    limit = job:limit()
  end
end

---@param size integer
---@return mongo_occ.JobBatch
function transport.batch(size)
  return { size = size, submitted = 0, number = 0 }
end

---Submits a batch's next jobs, up to `last`.
---@return boolean accepted False if the queue is full.
local function submit_part(call, jobs, batch, last)
  local client, first = call.client, batch.submitted + 1
  -- The pool sizes its commands by this, and is given about a chunk at a time.
  local others = math.min(batch.size, CHUNK) - (last - batch.submitted)
  local number = client.closed and 0
    or client.pool:submit(jobs, call.deadline, first, last, batch.number, others)
  if number then
    batch.submitted, batch.number = last, number
  end
  return number ~= false
end

local function cause_of(client, accepted)
  if not accepted then
    return "overloaded", "the queue is full; raise max_queue or threads"
  end
  local trouble = client.pool:trouble()
  return "unavailable", "no server was ready in time" .. (trouble and ": " .. trouble or "")
end

---What came of a job that has been waited for.
---@param call mongo_occ.Call
---@param job mongo_occ.Job
---@param accepted boolean
---@return mongo_occ.State|false|nil first Its first document, if it has one.
---@return mongo_occ.Failure? problem
---@return integer count The documents that it matched, or the member that it failed on.
function transport.result(call, job, accepted)
  local first, count, kind, message, code, index, keys = job:result()
  if not kind then
    return first, nil, count
  end
  local detail = code ~= 0 and message or nil
  message = detail and server_text.cause(code --[[@as integer]], detail, index) or message
  if (kind == "unavailable" or kind == "exhausted") and call.client.closed then
    kind, message, code, detail = "closed", "the client is closed", 0, nil
  elseif kind == "unavailable" and not message then
    kind, message = cause_of(call.client, accepted)
  elseif kind == "unknown" then
    message = "the write may or may not have landed: " .. (message or "no reply came in time")
  elseif kind == "exists" then
    message = "a document with this _id exists"
  end
  local problem = failure.new(kind --[[@as mongo_occ.Kind]], message or "another write came first")
  problem.code, problem.detail = code ~= 0 and code or nil, detail
  if keys and kind ~= "exists" then
    problem.index, problem.fields = index, core.field_names(keys)
  end
  return nil, problem, count
end

---Submits a job and waits for it.
---@param call mongo_occ.Call
---@param job mongo_occ.Job
---@return boolean accepted
function transport.run(call, job)
  local suspends = host.suspends(call.client.host)
  local accepted = call.client.closed or call.client.pool:submit(job, call.deadline) ~= false
  await(call, job, suspends)
  pass_on_notices(call.client)
  return accepted
end

---The same for jobs that may share commands. `take` is called as each ends, in their order, and
---returns true to stop the rest.
---@param call mongo_occ.Call
---@param jobs mongo_occ.Job[]
---@param take fun(place: integer, accepted: boolean): any
---@param batch? mongo_occ.JobBatch If `start` has submitted some of them.
function transport.run_all(call, jobs, take, batch)
  local adapter, count = call.client.host, #jobs
  local suspends, size = host.suspends(adapter), math.ceil(count / math.ceil(count / CHUNK))
  local accepted = true
  batch = batch or transport.batch(count)
  for place, job in ipairs(jobs) do
    while batch.submitted < count and batch.submitted < place + size do
      local last = math.min(batch.submitted + size, count)
      accepted = submit_part(call, jobs, batch, last) and accepted
      batch.submitted = last
      host.breathe(adapter)
    end
    await(call, job, suspends)
    if take(place, accepted) then
      for rest = place + 1, count do
        jobs[rest]:stop()
      end
      break
    end
    host.breathe(adapter)
  end
  pass_on_notices(call.client)
end

---Why a call may not wait for a change, if it may not.
---@param client mongo_occ.Client
---@return mongo_occ.Failure?
function transport.refuse_listener(client)
  local is_exiting = client.host.is_exiting
  return client.closed and failure.new("closed", "the client is closed")
    or is_exiting and is_exiting() and failure.new("closed", "the process is exiting")
    or nil
end

---Waits for a job that listens for changes, which needs no submitting. It gives up at the deadline,
---and at once when the process begins to exit.
---@param call mongo_occ.Call
---@param job mongo_occ.Job
function transport.listen(call, job)
  local client, adapter = call.client, call.client.host
  local event = host.suspends(adapter) and adapter.event()
  while job:limit() and now() < call.deadline and not transport.refuse_listener(client) do
    local box = event and inbox.of(adapter)
    if not (event and box) then
      job:block(math.min(call.deadline, now() + SPELL))
    elseif box:expect(job, event) then
      adapter.watch(box)
      if box:expect(job, event) then
        host.wait_until(event, call.deadline)
      end
    end
    pass_on_notices(client)
  end
  job:stop()
end

---Submits the jobs that a later `run_all` has so far, so that the server works while the caller
---makes the rest. It leaves those past the first chunk, and all of them if the queue is full.
---@param call mongo_occ.Call
---@param jobs mongo_occ.Job[]
---@param batch mongo_occ.JobBatch
function transport.start(call, jobs, batch)
  host.suspends(call.client.host) -- It raises where the call could not wait.
  if #jobs <= CHUNK then
    submit_part(call, jobs, batch, #jobs)
  end
end

---The first document that a job yields, or false.
---@param call mongo_occ.Call
---@param job mongo_occ.Job
---@return mongo_occ.State|false|nil, mongo_occ.Failure?
function transport.fetch(call, job)
  local first, problem = transport.result(call, job, transport.run(call, job))
  return first, problem
end

return transport
