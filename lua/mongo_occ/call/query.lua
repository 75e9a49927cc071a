-- Reads documents by filter.

local command = require("mongo_occ.call.command")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local report = require("mongo_occ.report")
local transport = require("mongo_occ.io.transport")

local query = {}

local PAGE = 1000

local function fetch(call, filter, find_options)
  local coll = call.coll
  local filter_bytes, message = core.encode_query(filter, coll.layout)
  if not filter_bytes then
    return failure.invalid("the filter: " .. message)
  end
  local job = core.request(
    "query",
    coll.db,
    call.freshness,
    core.encode({ find = coll.name }),
    core.nest("filter", filter_bytes),
    core.encode(find_options)
  )
  local state, problem = transport.fetch(call, job)
  local states = {}
  while state do
    states[#states + 1], state = state, job:next()
    host.breathe(call.client.host)
  end
  return not problem and states or nil, problem
end

---@param call mongo_occ.Call
---@param filter table
---@return table[]?, mongo_occ.Failure?
function query.find(call, filter)
  local opts, states = call.opts, nil
  local problem = opts.sort and select(2, command.encode_ordered(opts.sort, "the sort"))
  if not problem then
    local limit = opts.limit ~= 0 and opts.limit or nil
    states, problem = fetch(call, filter, { sort = opts.sort, limit = limit, skip = opts.skip })
  end
  if not states then
    return nil, problem
  end
  return held.open_all(call.coll, states)
end

---A page is a query of its own, so no cursor is left open while the caller works.
local function next_page(call, filter, after)
  call.deadline = host.begin() + call.timeout
  if after ~= nil then
    -- Unlike the plain $gt, this one compares across types.
    local later = { ["$expr"] = { ["$gt"] = { "$_id", { ["$literal"] = after } } } }
    filter = { ["$and"] = { filter, later } }
  end
  return fetch(
    call,
    filter,
    { sort = { _id = 1 }, limit = PAGE, batchSize = PAGE, singleBatch = true }
  )
end

---@param call mongo_occ.Call Whose timeout holds for each page.
---@param filter table
---@return fun(): table?
function query.scan(call, filter)
  local coll, after = assert(call.coll), call.opts.after
  local page, place, ended = {}, 0, false
  local function checked(value, problem)
    return value or error(report.about(coll, nil, problem).message, 3)
  end
  return function()
    if place == #page and not ended then
      page, place = checked(next_page(call, filter, after)), 0
      -- A short page may have been cut by size, so only an empty one is the end.
      ended = #page == 0
      if not ended then
        after = core.decode(core.id_key(page[#page]))._id
      end
    end
    if ended then
      return nil
    end
    place = place + 1
    return (checked(held.open(coll, page[place])))
  end
end

return query
