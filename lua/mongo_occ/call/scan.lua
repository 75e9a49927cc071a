-- Walks a collection in `_id` order. Each page is a query of its own, so no cursor is left open
-- while the caller works.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local fields = require("mongo_occ.store.fields")
local filter = require("mongo_occ.store.filter")
local host = require("mongo_occ.host")
local observe = require("mongo_occ.observe")
local query = require("mongo_occ.call.query")
local report = require("mongo_occ.report")

---Each call of it gives the next document, or nil at the end.
---@class mongo_occ.Scan
---@field failure? mongo_occ.Failure Why it has raised.
---@overload fun(): table?

local scan = {}

local PAGE = 1000

local function id_of(state)
  return core.decode(core.id_key(state))._id
end

---The option `after`, as the `_id` that it stands for.
local function start_of(call)
  local after = call.opts.after
  if after == nil then
    return nil
  end
  local key, message = core.encode({ _id = after })
  if key then
    key, message = core.convert(key, call.coll.layout, "key")
  end
  return key and id_of(key), message and failure.new("invalid", "after: " .. message)
end

local function find(call, first, second, options)
  local bytes, message = core.encode_query({ filter = { ["$and"] = { first, second } } })
  if not bytes then
    return failure.invalid(message)
  end
  return query.fetch(call, "find", bytes, options)
end

local function paged(options)
  options.sort, options.singleBatch = { _id = 1 }, true
  options.limit, options.batchSize = PAGE, PAGE
  return options
end

---Unlike the plain $gt, this one compares across types.
local function later_than(id)
  return id ~= nil and { ["$expr"] = { ["$gt"] = { "$_id", { ["$literal"] = id } } } } or nil
end

---Returns the next states and the last `_id` that it looked at, which is nil at the end. A short
---page may have been cut by size, so only an empty one is the end.
local function plain_page(call, match, after, options)
  local states, problem = find(call, match, later_than(after), options)
  if states and states[1] then
    return states, id_of(states[#states])
  end
  return states, problem
end

---A collation would also order the ids: slowly, and with ties at which a page could lose one. So
---the ids are read without it, and the filter then picks among them.
local function collated_page(call, match, after, options)
  local listed, last = plain_page(call, {}, after, core.encode(paged({ projection = { _id = 1 } })))
  local count, found = listed and #listed or 0, nil
  if not listed or count == 0 then
    return listed, last
  end
  while not found do
    local ids = {}
    local problem
    for i = 1, count do
      ids[i] = id_of(listed[i])
    end
    found, problem = find(call, match, { _id = { ["$in"] = ids } }, options)
    if problem and (problem.kind ~= "invalid" or count == 1) then
      return nil, problem
    end
    count = found and count or math.ceil(count / 4) -- They were too large for one result.
  end
  local by_id, states = {}, {}
  for _, state in ipairs(found) do
    by_id[core.id_key(state)] = state
  end
  for i = 1, count do
    states[#states + 1] = by_id[core.id_key(listed[i])]
  end
  return states, id_of(listed[count])
end

---@param call mongo_occ.Call Whose timeout holds for each page.
---@param given any The filter.
---@return mongo_occ.Scan
function scan.open(call, given)
  local coll, after, unfit_start = assert(call.coll), start_of(call)
  local bytes, problem = filter.encode(coll, given)
  local projection, unfit = fields.projection(call)
  local match = bytes and core.decode(bytes)
  local collation = match and next(match) and (call.opts.collation or call.defaults.collation)
  local is_collated = collation and collation.locale ~= "simple"
  local more = { projection = projection }
  local options, unsendable =
    filter.options(call, is_collated and more or paged(more), not collation)
  local page, place, ended, iterator = {}, 0, false, {}
  problem = problem or unfit or unsendable or unfit_start
  local function checked(value, cause, began)
    if not value then
      local _, _, public = report.failed(coll, nil, cause)
      iterator.failure = public
      observe.page(call, "scan", began or core.now(), public)
      error(report.iterator_error(public), 3)
    end
    return value, cause
  end
  local function next_document()
    checked(not problem, problem)
    while place == #page and not ended do
      local began = host.begin()
      call.deadline = began + call.timeout
      local found, last = (is_collated and collated_page or plain_page)(call, match, after, options)
      page, after = checked(found, last, began)
      place, ended = 0, after == nil
      observe.page(call, "scan", began)
    end
    if ended then
      return nil
    end
    place = place + 1
    return (checked(fields.open(call, page[place])))
  end
  return setmetatable(iterator, { __name = "mongo_occ.scan", __call = next_document })
end

return scan
