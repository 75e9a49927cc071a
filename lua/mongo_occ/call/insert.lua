-- Stores new documents.

local budget = require("mongo_occ.store.budget")
local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local report = require("mongo_occ.report")
local transport = require("mongo_occ.io.transport")
local validate = require("mongo_occ.store.validate")
local write = require("mongo_occ.store.write")

local insert = {}

-- The server stores each part while the next is made.
local PART = 1000

---The checked state of a new document, from what `core.encode` has returned.
---@param coll mongo_occ.Collection
---@param content any
---@param message? string
---@return mongo_occ.State?, mongo_occ.Failure?
function insert.first_state(coll, content, message)
  local state
  if content then
    state, message = coll.rules:first(content)
  end
  if not state then
    return failure.invalid(message --[[@as string]])
  end
  local problem = validate.state(coll, state)
  return not problem and state or nil, problem
end

---@return mongo_occ.Job?, mongo_occ.State?, mongo_occ.Failure?
local function make(coll, content, message)
  local state, problem = insert.first_state(coll, content, message)
  if not state then
    return nil, nil, problem
  end
  local job, stored = coll.rules:write(false, state)
  if not job then
    return nil, failure.invalid(stored)
  end
  return job, stored
end

---The caller needs the `_id` of a failed insert, to look into an `unknown`.
local function id_of(doc, state)
  return state and core.decode(core.id_key(state))._id or rawget(doc, "_id")
end

---@param call mongo_occ.Call
---@param doc table
---@return table?, string?, mongo_occ.Failure?
function insert.one(call, doc)
  local job, state, problem = make(call.coll, core.encode(doc, call.coll.layout))
  local made = job and write.new(job, state)
  problem = problem or write.send(call, made --[[@as mongo_occ.Write]])
  if not made or problem then
    return report.results(call.coll, id_of(doc, state), nil, problem)
  end
  return report.results(call.coll, nil, held.open(call.coll, made.state --[[@as mongo_occ.State]]))
end

---All are encoded before any is sent, so that a batch that is too large writes nothing.
---@return (string|false)[] contents, string[] messages, mongo_occ.Failure?
local function encode_all(call, docs)
  local contents, messages, bytes = {}, {}, 0
  for i, doc in ipairs(docs) do
    check.argument(doc, "table", "each document")
    local content, message, reached = core.encode(doc, call.coll.layout)
    contents[i], messages[i], bytes = content or false, message, bytes + (reached or #content)
    local problem = budget.check(bytes, #docs)
    if problem then
      return contents, messages, problem
    end
    host.breathe(call.client.host)
  end
  return contents, messages
end

local function report_each(coll, docs, states, stored, problems)
  local tasks = {}
  for i, doc in ipairs(docs) do
    local problem = problems[i]
    tasks[i] = problem and { given = id_of(doc, states[i]), problem = problem }
      or { doc = stored[i] }
  end
  return report.batch(coll, tasks, nil)
end

---@return mongo_occ.Job[], (mongo_occ.State|false)[], table<integer, mongo_occ.Failure?>
local function make_all(call, contents, messages, batch)
  local coll, count, jobs, states, problems = call.coll, #contents, {}, {}, {}
  for i = 1, count do
    local job, state, problem = make(coll, contents[i], messages[i])
    contents[i], jobs[i], states[i], problems[i] = false, job or core.ENDED, state or false, problem
    -- With a `validate` nothing is sent early, so that an error in it leaves nothing written.
    if i == count or i % PART == 0 and not coll.validate then
      transport.start(call, jobs, batch)
    end
    host.breathe(call.client.host)
  end
  return jobs, states, problems
end

---It keeps lists, and no table for each write: in a long batch, fetching those from memory would
---take much of the time.
---@param call mongo_occ.Call
---@param docs table[]
---@return table[]?, string?, mongo_occ.Failure?
function insert.many(call, docs)
  local coll, counts = call.coll, call.client.counts
  local contents, messages, too_much = encode_all(call, docs)
  if too_much then
    return report.failed(coll, nil, too_much)
  end
  local batch, stored = transport.batch(#contents), {}
  local jobs, states, problems = make_all(call, contents, messages, batch)
  for i = 1, batch.submitted do -- The results too are made while the server works.
    stored[i] = states[i] and held.open(coll, states[i] --[[@as mongo_occ.State]]) or false
    host.breathe(call.client.host)
  end
  transport.run_all(call, jobs, function(i, accepted)
    if problems[i] then
      return
    end
    local returned, problem = transport.result(call, jobs[i], accepted)
    counts.commits = counts.commits + (problem and 0 or 1)
    if not problem and (returned or not stored[i]) then
      stored[i], problem = held.open(coll, returned or states[i] --[[@as mongo_occ.State]])
    end
    problems[i] = problem
  end, batch)
  if next(problems) then
    return report_each(coll, docs, states, stored, problems)
  end
  return core.array(stored)
end

return insert
