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

-- The server stores each part while the next is made. Only a few go ahead, to leave threads free.
local PART, MOST_AHEAD = 2500, 10000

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

---@return mongo_occ.Write?, mongo_occ.Failure?
local function make(coll, content, message)
  local state, problem = insert.first_state(coll, content, message)
  if not state then
    return nil, problem
  end
  return write.new(coll.rules:write(false, state))
end

---The caller needs the `_id` of a failed insert, to look into an `unknown`.
local function id_of(doc, made)
  return made and core.decode(core.id_key(made.state))._id or rawget(doc, "_id")
end

---@param call mongo_occ.Call
---@param doc table
---@return table?, string?, mongo_occ.Failure?
function insert.one(call, doc)
  local made, problem = make(call.coll, core.encode(doc, call.coll.layout))
  problem = problem or write.send(call, made --[[@as mongo_occ.Write]])
  if not made or problem then
    return report.results(call.coll, id_of(doc, made), nil, problem)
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

---@param call mongo_occ.Call
---@param docs table[]
---@return table[]?, string?, mongo_occ.Failure?
function insert.many(call, docs)
  local coll, writes, jobs, stored, tasks = call.coll, {}, {}, {}, {}
  local contents, messages, too_much = encode_all(call, docs)
  if too_much then
    return report.failed(coll, nil, too_much)
  end
  for i = 1, #docs do
    local made, problem = make(coll, contents[i], messages[i])
    contents[i] = false
    writes[i] = made or { problem = problem, state = false }
    jobs[i] = writes[i].job or core.ENDED
    -- With a `validate` nothing is sent early, so that an error in it leaves nothing written.
    if i % PART == 0 and i <= MOST_AHEAD and not coll.validate then
      transport.start(call, jobs, i - PART + 1, i)
    end
    host.breathe(call.client.host)
  end
  write.send_all(call, writes, function(i, problem)
    local made = writes[i]
    if not problem then
      stored[i], problem = held.open(coll, made.state --[[@as mongo_occ.State]])
    end
    local given = problem and id_of(docs[i], made.state and made)
    tasks[i] = problem and { given = given, problem = problem } or { doc = stored[i] }
  end)
  return report.batch(coll, tasks, core.array(stored))
end

return insert
