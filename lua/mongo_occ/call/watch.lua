-- A stream of a collection's changes. It is only a token and one batch: the feed has the rest.

local check = require("mongo_occ.check")
local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local observe = require("mongo_occ.observe")
local options = require("mongo_occ.options")
local read = require("mongo_occ.store.read")
local report = require("mongo_occ.report")
local transport = require("mongo_occ.io.transport")
local watch_scope = require("mongo_occ.call.watch_scope")

---@class mongo_occ.ChangeEvent
---@field kind "insert"|"update"|"delete"
---@field id any
---@field version? any After the change, if that set one.
---@field paths? string[] Of an update, unless it replaced the whole document.
---@field doc? table With `documents`: the document as it is now, if it exists.
---@field token string
---@field time? any Inside the library only.
---@field proof? mongo_occ.ScopeProof The same.

---@class mongo_occ.Batch
---@field events mongo_occ.ChangeEvent[]
---@field token string What follows them.

---@class mongo_occ.Stream
---@field package coll mongo_occ.Collection
---@field package has_documents boolean
---@field package batch? mongo_occ.Batch Nil once the stream is closed.
---@field package place integer How many of its events have been handed out.
---@field package position string The token that follows those.
---@field package jobs table<mongo_occ.Job, true> Weak: what its callers wait for.
local Stream = { __name = "mongo_occ.stream" }
Stream.__index = Stream

local watch = {}

-- The server's codes for an oplog that has moved on, and for a snapshot that has.
local HISTORY_LOST = { [286] = true, [239] = true }
-- Its codes for a token that it cannot read.
local NOT_A_TOKEN = { [9] = true, [40649] = true, [50795] = true, [50811] = true }
local MALFORMED = "after is not a token from stream:token() or from an event"
local LOST = "the server no longer has the changes after this token, or the collection was dropped"
  .. " or renamed; watch from now, and read the documents again"

---@param problem? mongo_occ.Failure
local function explain(problem)
  return problem and HISTORY_LOST[problem.code] and failure.new("history_lost", LOST) or problem
end

---Nothing if no batch came.
---@return mongo_occ.Batch?, mongo_occ.Failure?
local function await_batch(call, job)
  transport.listen(call, job)
  local bytes, problem = transport.result(call, job, true)
  if not bytes then
    return nil, problem or transport.refuse_listener(call.client)
  end
  local batch, message = core.decode(bytes)
  return batch, not batch and failure.new("invalid", message) or nil
end

---An event that comes at the deadline still gets its reads.
local function allow_reads(call)
  call.deadline = math.max(call.deadline, core.now() + core.GRACE)
  return call
end

---@return mongo_occ.Failure?
local function fetch(self, call)
  local before = self.batch --[[@as mongo_occ.Batch]]
  local job = core.follower(call.client.pool, self.coll.rules, call.deadline, before.token)
  self.jobs[job] = true
  local batch, problem = await_batch(call, job)
  if batch and batch.events[1] and self.coll.scope then
    problem = watch_scope.sift(allow_reads(call), batch)
  end
  -- Another coroutine may have taken a batch in, or closed the stream.
  if batch and not problem and self.batch == before then
    self.batch, self.place = batch, 0
  end
  return problem
end

---Makes the reads that an event needs.
---@return boolean is_shown, mongo_occ.Failure?
local function complete(self, call, event)
  local is_shown, problem, stored = true, nil, nil
  if event.proof then
    is_shown, problem = watch_scope.prove(allow_reads(call), event)
  end
  if is_shown and self.has_documents and event.kind ~= "delete" then
    -- The id is as it is stored, so it takes no declared type.
    local target = { coll = call.coll, key = assert(core.encode({ _id = event.id })) }
    stored, problem = read.one(allow_reads(call), target, "all_seen")
  end
  if stored then
    event.doc, problem = held.open(call.coll, stored)
  end
  return is_shown, problem
end

---@return mongo_occ.ChangeEvent?, mongo_occ.Failure?
local function take(self, call)
  local problem, deadline = transport.refuse_listener(call.client), call.deadline
  while self.batch and not problem do
    local event, is_shown = self.batch.events[self.place + 1], false
    if event then
      is_shown, problem = complete(self, call, event)
    else
      call.deadline = deadline
      problem = fetch(self, call)
    end
    local head = not problem and self.batch and self.batch.events[self.place + 1]
    if event and event == head then
      self.place = self.place + 1
      if is_shown then
        self.position, event.time, event.proof = event.token, nil, nil
        table.sort(event.paths or {})
        return event
      end
    elseif head == nil and self.batch and core.now() >= deadline then
      return nil, failure.new("unchanged", "no change came in time")
    end
  end
  return nil, explain(problem) or failure.new("closed", "the stream is closed")
end

local function check_self(self)
  if getmetatable(self) ~= Stream then
    check.misuse("call a stream's methods with a colon, as in stream:next()")
  end
end

---The next change. At `timeout` it is `unchanged`, and the stream goes on.
---@param opts? mongo_occ.CallOptions
---@return mongo_occ.ChangeEvent?, string?, mongo_occ.Failure
function Stream:next(opts)
  check_self(self)
  local coll = self.coll
  local call = context.begin(coll.client, coll.defaults, opts, options.call, coll)
  local event, message, problem = report.results(coll, nil, take(self, call))
  observe.page(call, "next", call.began, problem)
  return event, message, problem
end

---Where to resume, as the option `after`. It never waits.
---@return string
function Stream:token()
  check_self(self)
  local batch, coll = self.batch, self.coll
  if batch and not batch.events[self.place + 1] then
    local later = core.decode(core.advance(coll.client.pool, coll.rules, 0, batch.token)).token
    self.position = coll.scope and watch_scope.advance(self.position, later) or later
  end
  return self.position
end

---A waiting `next` returns `closed`. It never waits.
function Stream:close()
  self:token()
  self.batch = nil
  for job in pairs(self.jobs) do
    job:stop()
  end
end

Stream.__close = Stream.close

---Two patterns, since one with an optional dash would backtrack for seconds on a long header.
---@param text string
local function is_token(text)
  local start = "^82" .. ("%x"):rep(28)
  return not text:find("%l") and (text:find(start .. "%x*$") or text:find(start .. "%x*%-%x*$"))
end

---@param call mongo_occ.Call
---@return mongo_occ.Stream?, mongo_occ.Failure?
function watch.open(call)
  local coll, after = call.coll, call.opts.after
  if after and not is_token(after) then
    return failure.invalid(MALFORMED)
  end
  local job = core.follower(call.client.pool, coll.rules, call.deadline, after, true)
  local batch, problem = await_batch(call, job)
  if problem and problem.code and NOT_A_TOKEN[problem.code] and after then
    return failure.invalid(MALFORMED)
  elseif not batch then
    return nil,
      explain(problem) or failure.new("unavailable", "no server started the stream in time")
  end
  local stream = setmetatable({
    coll = coll,
    has_documents = call.opts.documents == true,
    batch = batch,
    place = 0,
    position = after or batch.token,
    jobs = setmetatable({}, { __mode = "k" }),
  }, Stream)
  return stream
end

return watch
