-- Writes to every document that a filter matches.

local budget = require("mongo_occ.store.budget")
local change = require("mongo_occ.call.change")
local check = require("mongo_occ.check")
local context = require("mongo_occ.call.context")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local filters = require("mongo_occ.store.filter")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local leased = require("mongo_occ.store.leased")
local markers = require("mongo_occ.markers")
local transport = require("mongo_occ.io.transport")
local write = require("mongo_occ.store.write")

local filtered = {}

local NOTHING, FIRST = core.encode({}), core.encode({ limit = 1 })
-- A write also meets the documents that a majority does not have yet.
local AS_WRITES_SEE = { level = "local" }
local IDS = core.encode({ projection = { _id = 1 }, readConcern = AS_WRITES_SEE })
local FIRST_WRITABLE = core.encode({ limit = 1, readConcern = AS_WRITES_SEE })

---The filter of a write, and its options.
---@param call mongo_occ.Call
---@param given any
---@return string? filter, string? options, mongo_occ.Failure?
local function encode(call, given)
  local filter, problem = filters.encode(call.coll, given)
  if filter == NOTHING and not rawequal(given, markers.ALL) then
    check.misuse(
      "the filter is empty, as a nil value would make it; for every document use occ.ALL"
    )
  elseif problem then
    return nil, nil, problem
  end
  return filter, filters.options(call)
end

---A change of the documents that a filter matches.
---@param call mongo_occ.Call
---@param given any The filter.
---@param update any
---@return mongo_occ.Change?, mongo_occ.Failure?
function filtered.change(call, given, update)
  local filter, options, unfit = encode(call, given)
  if unfit then
    return nil, unfit
  end
  local self, problem = change.new(call.coll, update, call.opts.array_filters)
  self.filter, self.options = filter, options
  return not problem and self or nil, problem
end

local function find(self, filter, more)
  return assert(self.coll.rules:query(nil, "find", core.nest("filter", filter), self.options, more))
end

---The first document that a change matches.
---@param call mongo_occ.Call
---@param self mongo_occ.Change
---@param how? string Further fields of the find.
---@return mongo_occ.State|false|nil, mongo_occ.Failure?
function filtered.first(call, self, how)
  return transport.fetch(call, find(self, self.filter, how or FIRST))
end

local function narrow(filter, condition)
  return core.encode({ ["$and"] = { core.decode(filter), condition } })
end

---The match that `update_first` is to write. One that it would have to refuse comes last.
---@param call mongo_occ.Call
---@param self mongo_occ.Change
---@return mongo_occ.State|false|nil, mongo_occ.Failure?
function filtered.choose(call, self)
  local first, problem = filtered.first(call, self)
  local narrowed = self.needs_free
    and leased.note(self.coll.rules, first)
    and narrow(self.filter, leased.IS_FREE)
  if not narrowed then
    return first, problem
  end
  local free, unread = filtered.first(call, change.with_filter(self, narrowed))
  return free or not unread and first or nil, unread
end

---Returns how many documents matched.
local function send(call, self, form)
  local made, problem = write.new(call.coll.rules:update(self, form))
  problem = problem or write.send(call, made --[[@as mongo_occ.Write]])
  if problem and problem.kind ~= "missed" then
    return nil, problem
  end
  return assert(made).count
end

---The version shows that a document still matches, and a filter or hint in each write would make
---the time quadratic. They stay for a positional `$`, for a collation, under which a text `_id` has
---no index, and where other writers leave the version alone.
local function by_id_alone(self)
  local collation = core.decode(self.options).collation
  if collation or self.coll.guards_document or self.change:find("%.%$[%c.]") then
    return self
  end
  return change.with_filter(self, NOTHING, NOTHING)
end

---The matches of `filter`, with as much of each as its write needs.
---@param pending? table<string, any> Only these `_id`s.
---@return mongo_occ.State[], mongo_occ.Failure?
local function find_each(call, self, filter, pending)
  local fields = not self.previews and { [self.coll.field] = 1 } or {}
  for _, path in ipairs(not self.previews and self.coll.shard_fields or {}) do
    fields[path] = 1
  end
  for _, path in ipairs(not self.previews and leased.FIELDS or {}) do
    fields[path] = 1
  end
  local how = core.encode_query({ projection = fields, readConcern = AS_WRITES_SEE })
  local job, states, bytes = find(self, filter, how), {}, 0
  local state, problem = transport.fetch(call, job)
  while state and not problem do
    if not pending or pending[core.id_key(state)] then
      states[#states + 1], bytes = state, bytes + #state
      problem = budget.check(bytes)
    end
    state = job:next()
    host.breathe(call.client.host)
  end
  return states, problem
end

---Ends the leases that block the change, where their holders are dead.
local function clear_ways(call, self, states)
  local tasks, blocked = {}, {}
  for i, state in ipairs(states) do
    tasks[i], blocked[i] = self, change.is_blocked(self, state) and state
    host.breathe(call.client.host)
  end
  return leased.end_dead(call, tasks, blocked)
end

---A write for each match of `filter`, at the version that it has now.
---@param pending? table<string, any> Only for these `_id`s.
---@param missed table<string, mongo_occ.Failure> Gets those that can have no write yet.
---@param refused mongo_occ.Failure[] Gets one for each that is leased.
---@return mongo_occ.Write[], string[] ids, mongo_occ.Failure?
local function writes_for_each(call, self, filter, pending, missed, refused)
  local each, writes, ids, bytes, ended = by_id_alone(self), {}, {}, 0, nil
  local states, problem = find_each(call, self, filter, pending)
  if not problem then
    ended, problem = clear_ways(call, self, states)
  end
  if ended and not problem then
    return writes_for_each(call, self, filter, pending, missed, refused)
  end
  for _, state in ipairs(states) do
    if problem then
      break
    end
    local id, made, failed = core.id_key(state), change.write(call, each, state)
    if made then
      ids[#ids + 1], writes[#ids + 1] = id, made
      bytes = bytes + #each.filter + #each.change + #(each.array_filters or "")
      bytes = bytes + #(made.state or "")
      problem = budget.check(bytes)
    elseif failed and failed.kind == "missed" then
      missed[id] = failed
    elseif failed and failed.kind == "leased" then
      refused[#refused + 1] = failed
    else
      problem = failed
    end
    host.breathe(call.client.host)
  end
  return problem and {} or writes, ids, problem
end

---@param count integer The documents that the call has updated already.
local function update_each(call, self, filter, count)
  local pending, refused = nil, {}
  local problem = change.retry(call, { coll = self.coll } --[[@as any]], function()
    local missed = {}
    local writes, ids, worst = writes_for_each(call, self, filter, pending, missed, refused)
    pending, worst = missed, worst or select(2, next(missed))
    write.send_all(call, writes, function(i, failed)
      count, pending[ids[i]] = count + (failed and 0 or 1), failed
      if failed and (not worst or worst.kind == "missed" or failed.kind == "unknown") then
        worst = failed
      end
    end)
    return worst
  end)
  problem = problem or refused[1]
  if problem and problem.kind == "leased" then
    problem.matched = count
    local others = "%s; %d other documents were updated, so a repeat must leave those out"
    problem.message = others:format(problem.message, count)
  elseif problem and count > 0 then
    problem.kind = "unknown"
  end
  return count, problem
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
local function may_match_others(self)
  return has_any(self.filter, OPAQUE)
    or has_any(self.filter, RANDOM)
    or self.filter:find("[%c$]" .. self.coll.field:gsub("%p", "%%%0") .. "%c")
end

---Parts the matches into those that have a lease with a log now, and the rest. They are named by
---`_id`, so none changes sides when a lease begins or ends.
---@return string? leased, string? rest, mongo_occ.Failure?
local function part_by_lease(call, self, searched)
  local job, ids = find(self, narrow(searched.filter, leased.HAS_LOG), IDS), core.array({})
  local state, problem = transport.fetch(call, job)
  while state do
    ids[#ids + 1], state = core.decode(state)._id, job:next()
    host.breathe(call.client.host)
  end
  local named, message = narrow(self.filter, { _id = { ["$in"] = ids } })
  local rest = narrow(self.filter, { _id = { ["$nin"] = ids } })
  return named, rest, problem or message and failure.new("invalid", message)
end

local function update_all(call, self)
  local coll, most, logged = self.coll, self, nil
  -- A bad update is refused before any document is primed, and even if none matches.
  local _, problem = write.new(coll.rules:update(self, "all"))
  if not problem and (self.previews or coll.version_type == "date" and not self.is_pipeline) then
    return update_each(call, self, self.filter, 0)
  end
  -- The write passes over a match with no version, so the search must cover all that it may meet.
  local searched = has_any(self.filter, RANDOM) and change.with_filter(self, NOTHING) or self
  while not problem do
    local obstacle, rest
    obstacle, problem =
      filtered.first(call, change.with_filter(self, coll.rules:obstacles(searched)), FIRST_WRITABLE)
    if not obstacle then
      break
    elseif not logged and change.fits_log(self, obstacle) ~= nil then
      logged, rest, problem = part_by_lease(call, self, searched)
      most, self.seen = change.with_filter(self, rest --[[@as string]]), obstacle
    elseif
      may_match_others(self)
      or self.needs_free and leased.was_ever(coll.rules, obstacle)
      or not coll.rules:version(obstacle)
      or held.version(coll, obstacle) ~= markers.UNVERSIONED
    then
      return update_each(call, self, self.filter, 0)
    else
      problem = select(2, send(call, self, "prime"))
    end
  end
  if problem then
    return nil, problem
  end
  local count, failed = send(call, most, "all")
  if count and logged then
    return update_each(call, self, logged, count)
  end
  return count, failed
end

local OVERTAKEN = "one was leased for the first time while the update ran, which stopped it;"
  .. " repeat it only if its filter passes over those that have changed"

local function warn(count, problem)
  if problem and problem.kind == "unknown" then
    local cause = problem.message:gsub("^the write may or may not have landed: ", "")
    local is_overtaken = (problem.detail or ""):find(leased.HOLDER, 1, true)
    problem.message = "some documents may have changed: " .. (is_overtaken and OVERTAKEN or cause)
  end
  return count, problem
end

---@param call mongo_occ.Call
---@param given any The filter.
---@param update table
---@return integer? matched, mongo_occ.Failure?
function filtered.update(call, given, update)
  local self, problem = filtered.change(call, given, update)
  if not self then
    return nil, problem
  end
  change.weigh(self, context.while_leased(call, call.coll))
  return warn(update_all(call, self))
end

---@param call mongo_occ.Call
---@param given any The filter.
---@return integer? deleted, mongo_occ.Failure?
function filtered.delete(call, given)
  local filter, options, problem = encode(call, given)
  if problem then
    return nil, problem
  end
  return warn(send(call, { filter = filter, options = options }, "delete"))
end

return filtered
