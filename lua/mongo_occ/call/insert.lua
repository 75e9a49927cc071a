-- Stores new documents.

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

---@return mongo_occ.Write?, mongo_occ.Failure?
local function make(coll, doc)
  local state, message = core.encode(doc, coll.layout)
  if state then
    state, message = coll.rules:first(state)
  end
  local problem = not state and failure.new("invalid", message) or validate.state(coll, state)
  if problem then
    return nil, problem
  end
  return write.new(coll.rules:write(false, state))
end

---The caller needs the `_id` of a failed insert, to look into an `unknown`.
local function id_of(doc, made)
  return made and core.decode(core.id_key(made.state))._id or rawget(doc, "_id")
end

---@param call mongo_occ.Single
---@param doc table
---@return table?, string?, mongo_occ.Failure?
function insert.one(call, doc)
  local made, problem = make(call.coll, doc)
  problem = problem or write.send(call, made --[[@as mongo_occ.Write]])
  if not made or problem then
    return report.results(call.coll, id_of(doc, made), nil, problem)
  end
  return report.results(call.coll, nil, held.open(call.coll, made.state --[[@as mongo_occ.State]]))
end

---@param call mongo_occ.Single
---@param docs table[]
---@return table[]?, string?, mongo_occ.Failure?
function insert.many(call, docs)
  local coll, writes, jobs, stored = assert(call.coll), {}, {}, {}
  for _, doc in ipairs(docs) do
    check.argument(doc, "table", "each document")
  end
  for i, doc in ipairs(docs) do
    local made, problem = make(coll, doc)
    writes[i] = made or { problem = problem, state = false }
    jobs[i] = writes[i].job or core.ENDED
    -- If `validate` raises, nothing may have been written.
    if i % PART == 0 and i <= MOST_AHEAD and not coll.validate then
      transport.start(call, jobs, i - PART + 1, i)
    end
    host.breathe(call.client.host)
  end
  write.send_all(call, writes, function(i, problem)
    ---@type any
    local made = writes[i]
    if not problem then
      made.doc, problem = held.open(coll, made.state)
    end
    stored[i], made.problem = made.doc, problem
    made.given = problem and id_of(docs[i], made.state and made)
  end)
  return report.batch(coll, writes --[[@as any]], core.array(stored))
end

return insert
