-- Writes to every document that a filter matches.

local budget = require("mongo_occ.store.budget")
local change = require("mongo_occ.call.change")
local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local filters = require("mongo_occ.store.filter")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local markers = require("mongo_occ.markers")
local retry = require("mongo_occ.call.retry")
local transport = require("mongo_occ.io.transport")
local write = require("mongo_occ.store.write")

local filtered = {}

local NOTHING, FIRST = core.encode({}), core.encode({ limit = 1 })
-- A write also meets the documents that a majority does not have yet.
local AS_WRITES_SEE = { level = "local" }
local FIRST_WRITABLE = core.encode({ limit = 1, readConcern = AS_WRITES_SEE })

---@param call mongo_occ.Update
---@param given any
---@return mongo_occ.Failure?
function filtered.prepare(call, given)
  local problem
  call.filter, problem = filters.encode(call.coll, given)
  if call.filter == NOTHING and not rawequal(given, markers.ALL) then
    check.misuse(
      "the filter is empty, as a nil value would make it; for every document use occ.ALL"
    )
  elseif not problem then
    call.options, problem = filters.options(call)
  end
  return problem
end

local function find(call, filter, more)
  local coll = call.coll
  local name, nested = core.encode({ find = coll.name }), core.nest("filter", filter)
  return core.request("query", coll.db, nil, name, nested, call.options, more)
end

---@param call mongo_occ.Update
---@param filter string
---@param how? string
---@return mongo_occ.State|false|nil, mongo_occ.Failure?
function filtered.first(call, filter, how)
  return transport.fetch(call, find(call, filter, how or FIRST))
end

---Returns how many documents matched.
local function send(call, form)
  local made, problem = write.new(call.coll.rules:update(call, form))
  problem = problem or write.send(call, made --[[@as mongo_occ.Write]])
  if problem and problem.kind ~= "missed" then
    return nil, problem
  end
  return assert(made).count
end

---The version shows that a document still matches, and a filter or hint in each write would make
---the time quadratic. They stay for a positional `$`, for a collation, under which a text `_id` has
---no index, and where other writers leave the version alone.
local function by_id_alone(call)
  local collation = core.decode(call.options).collation
  if collation or call.coll.guards_document or call.change:find("%.%$[%c.]") then
    return call
  end
  return setmetatable({ filter = NOTHING, options = NOTHING }, { __index = call })
end

---One write for each match that is still `pending`, at the version that it has now.
local function attempt_each(call)
  local fields = not call.previews and { [call.coll.field] = 1 } or {}
  for _, path in ipairs(not call.previews and call.coll.shard_fields or {}) do
    fields[path] = 1
  end
  local how = core.encode_query({ projection = fields, readConcern = AS_WRITES_SEE })
  local job = find(call, call.filter, how)
  local each, writes, ids, missed = by_id_alone(call), {}, {}, {}
  local state, problem = transport.fetch(call, job)
  local bytes = 0
  while state and not problem do
    local id = core.id_key(state)
    if not call.pending or call.pending[id] then
      ids[#ids + 1] = id
      writes[#ids], problem = change.write(each, state)
      local made = writes[#ids]
      bytes = bytes + #each.filter + #each.change + #(each.array_filters or "")
      bytes = bytes + #(made and made.state or "")
      problem = problem or budget.check(bytes)
    end
    state = job:next()
    host.breathe(call.client.host)
  end
  write.send_all(call, problem and {} or writes, function(i, failed)
    call.count, missed[ids[i]] = call.count + (failed and 0 or 1), failed
    if failed and (not problem or problem.kind == "missed" or failed.kind == "unknown") then
      problem = failed
    end
  end)
  call.pending = missed
  return change.note(call, problem)
end

local function update_each(call)
  call.count = 0
  retry.run(call, attempt_each)
  if call.problem and call.count > 0 then
    call.problem.kind = "unknown"
  end
  return call.count, call.problem
end

-- With these a filter can see the version without naming it.
local OPAQUE = { "$$ROOT", "$$CURRENT", "$getField", "$jsonSchema" }
-- With these it may choose anew each time that it runs.
local RANDOM = { "$where", "$rand", "$sampleRate" }

local function has_any(filter, words)
  for _, word in ipairs(words) do
    if filter:find(word, 1, true) then
      return true
    end
  end
end

---Priming gives the matches a version, after which such a filter may match other documents. In
---BSON, a control byte stands on each side of a name.
local function may_match_others(call)
  return has_any(call.filter, OPAQUE)
    or has_any(call.filter, RANDOM)
    or call.filter:find("[%c$]" .. call.coll.field:gsub("%p", "%%%0") .. "%c")
end

local function update_all(call)
  local coll = call.coll
  -- A bad update is refused before any document is primed, and even if none matches.
  local _, problem = write.new(coll.rules:update(call, "all"))
  if not problem and (call.previews or coll.version_type == "date" and not call.is_pipeline) then
    return update_each(call)
  end
  -- The write passes over a match with no version, so the search must cover all that it may meet.
  local searched = has_any(call.filter, RANDOM)
      and setmetatable({ filter = NOTHING }, { __index = call })
    or call
  while not problem do
    local obstacle
    obstacle, problem = filtered.first(call, coll.rules:obstacles(searched), FIRST_WRITABLE)
    if not obstacle then
      break
    elseif
      may_match_others(call)
      or not coll.rules:version(obstacle)
      or held.version(coll, obstacle) ~= markers.UNVERSIONED
    then
      return update_each(call)
    end
    problem = select(2, send(call, "prime"))
  end
  if problem then
    return nil, problem
  end
  return send(call, "all")
end

local function warn(count, problem)
  if problem and problem.kind == "unknown" then
    local cause = problem.message:gsub("^the write may or may not have landed: ", "")
    problem.message = "some documents may have changed: " .. cause
  end
  return count, problem
end

---@param call mongo_occ.Update
---@param given any The filter.
---@param update table
---@return integer? matched, mongo_occ.Failure?
function filtered.update(call, given, update)
  local problem = filtered.prepare(call, given) or change.prepare(call, update)
  if problem then
    return nil, problem
  end
  return warn(update_all(call))
end

---@param call mongo_occ.Update
---@param given any The filter.
---@return integer? deleted, mongo_occ.Failure?
function filtered.delete(call, given)
  local problem = filtered.prepare(call, given)
  if problem then
    return nil, problem
  end
  return warn(send(call, "delete"))
end

return filtered
