-- Reads documents by filter.

local command = require("mongo_occ.call.command")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local report = require("mongo_occ.report")
local transport = require("mongo_occ.io.transport")

local query = {}

local PAGE = 1000

local function fetch(coll, filter, find_options, timeout)
  -- The server stops working once nobody waits for the result.
  find_options.maxTimeMS = math.ceil(math.min(timeout * 1000, 2 ^ 31 - 1))
  local filter_bytes, message = core.encode_query(filter, coll.layout)
  if not filter_bytes then
    return failure.invalid("the filter: " .. message)
  end
  local parts = { coll.place, filter_bytes, core.encode(find_options) }
  return transport.fetch(coll.client, { kind = "find", parts = parts }, core.now() + timeout)
end

---@param coll mongo_occ.Collection
---@param filter table
---@param opts mongo_occ.FindOptions
---@param timeout number
---@return table[]?, mongo_occ.Failure?
function query.find(coll, filter, opts, timeout)
  local states, problem
  problem = opts.sort and select(2, command.encode_ordered(opts.sort, "the sort"))
  if not problem then
    local find_options = { sort = opts.sort, limit = opts.limit, skip = opts.skip }
    states, problem = fetch(coll, filter, find_options, timeout)
  end
  if not states then
    return nil, problem
  end
  return held.open_all(coll, states)
end

---A page is a query of its own, so no cursor is left open while the caller works.
local function next_page(coll, filter, after, timeout)
  if after ~= nil then
    -- Unlike the plain $gt, this one compares across types.
    local later = { ["$expr"] = { ["$gt"] = { "$_id", { ["$literal"] = after } } } }
    filter = { ["$and"] = { filter, later } }
  end
  return fetch(
    coll,
    filter,
    { sort = { _id = 1 }, limit = PAGE, batchSize = PAGE, singleBatch = true },
    timeout
  )
end

---@param coll mongo_occ.Collection
---@param filter table
---@param after any
---@param timeout number For each page.
---@return fun(): table?
function query.scan(coll, filter, after, timeout)
  local page, place, ended = {}, 0, false
  local function checked(value, problem)
    return value or error(report.about(coll, nil, problem).message, 3)
  end
  return function()
    if place == #page and not ended then
      page, place = checked(next_page(coll, filter, after, timeout)), 0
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
