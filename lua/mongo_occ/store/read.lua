-- Reads documents by key. A state is a stored document's BSON; `false` stands for a missing one.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local transport = require("mongo_occ.io.transport")

local read = {}

local ONE = core.encode({ limit = 1, singleBatch = true })
-- A second match shows that the fields of a `where` key are not unique.
local TWO = core.encode({ limit = 2 })

local KEYS_PER_READ, KEY_BYTES_PER_READ = 5000, 4 * 1024 * 1024
-- The server plans a branch for each key of several fields, in more than linear time.
local BRANCHES_PER_READ = 200

local function request_one(coll, key)
  return { kind = "find", parts = { coll.place, key.filter, key.where and TWO or ONE } }
end

local function state_in(outcome)
  if outcome.verdict ~= "done" then
    return nil, transport.failure(outcome)
  elseif outcome.documents[2] then
    local cause = "several documents have this key; give its fields a unique index"
    return failure.invalid(cause)
  end
  return outcome.documents[1] or false
end

---@param coll mongo_occ.Collection
---@param key mongo_occ.Key
---@param deadline number
---@return string|false|nil state, mongo_occ.Failure?
function read.one(coll, key, deadline)
  return state_in(transport.persist(coll.client, { request_one(coll, key) }, deadline)[1])
end

---One call's keys, and the states found so far.
---@class mongo_occ.Reading
---@field coll mongo_occ.Collection
---@field keys mongo_occ.Key[]
---@field projection? table
---@field states (string|false)[]

---Sorts places into groups, each small enough for one read and with keys of the same fields.
local function group(keys, places)
  local groups, open = {}, {}
  for _, place in ipairs(places) do
    local key = keys[place]
    local paths = key.where and core.field_names(key.fields)
    local shape = paths and table.concat(paths, "\0") or "_id"
    local most = paths and paths[2] and BRANCHES_PER_READ or KEYS_PER_READ
    local last = open[shape]
    if not last or #last == most or last.size > KEY_BYTES_PER_READ then
      last = { size = 0 }
      groups[#groups + 1], open[shape] = last, last
    end
    last[#last + 1], last.size = place, last.size + #key.fields
  end
  return groups
end

local function request_for(reading, places)
  if #places == 1 then
    return request_one(reading.coll, reading.keys[places[1]])
  end
  local fields, most = {}, #places + 1
  for n, place in ipairs(places) do
    fields[n] = reading.keys[place].fields
  end
  local options = core.encode({ limit = most, batchSize = most, projection = reading.projection })
  return { kind = "fetch", parts = { reading.coll.place, core.keys_filter(fields), options } }
end

---Gives each key the one document that has exactly its values. Returns the places of the others.
local function match(reading, places, found)
  local shape, by_identity, rest = reading.keys[places[1]].fields, {}, {}
  for _, state in ipairs(found) do
    local identity = core.identity(shape, state)
    by_identity[identity] = by_identity[identity] == nil and state
  end
  for _, place in ipairs(places) do
    local fields = reading.keys[place].fields
    local state = by_identity[core.identity(fields, fields)] or false
    reading.states[place], rest[#rest + 1] = state, not state and place or nil
  end
  return rest
end

---The server also matches by collation, by an array's element and across number types, and does not
---say which key found which document. So a key is missing only once a read with it finds nothing.
local function follow_up(reading, places, found, groups)
  local rest = #found > #places and places or match(reading, places, found)
  if #rest < #places then
    groups[#groups + 1] = rest[1] and rest
  elseif found[1] then
    for _, place in ipairs(rest) do
      groups[#groups + 1] = { place }
    end
  end
end

---@param coll mongo_occ.Collection
---@param keys mongo_occ.Key[]
---@param deadline number
---@param versions_only? boolean The states may hold just `_id` and the version.
---@return (string|false)[]? states
---@return mongo_occ.Failure? problem
---@return integer? place The key that the failure is about, if it is about one.
function read.many(coll, keys, deadline, versions_only)
  local reading, everywhere = { coll = coll, keys = keys, states = {} }, {}
  reading.projection = versions_only and { [coll.field] = 1 } or nil
  for place = 1, #keys do
    everywhere[place], reading.states[place] = place, false
  end
  local groups = group(keys, everywhere)
  while groups[1] do
    local requests, later = {}, {}
    for n, places in ipairs(groups) do
      requests[n] = request_for(reading, places)
    end
    for n, outcome in ipairs(transport.persist(coll.client, requests, deadline)) do
      local places = groups[n]
      if #places > 1 and outcome.verdict == "done" then
        follow_up(reading, places, outcome.documents, later)
      else
        local state, problem = state_in(outcome)
        if problem then
          return nil, problem, outcome.verdict == "done" and places[1] or nil
        end
        reading.states[places[1]] = state
      end
    end
    groups = later
  end
  return reading.states
end

local function same_values(left, right)
  if type(left) ~= "table" or type(right) ~= "table" then
    return left == right or (left ~= left and right ~= right)
  end
  for name, value in pairs(left) do
    if not same_values(value, right[name]) then
      return false
    end
  end
  return true
end

---Whether what a read found would pass the guard of a write from `state`.
---@param coll mongo_occ.Collection
---@param state string
---@param stored string|false
---@return boolean
function read.confirms(coll, state, stored)
  if not stored or coll.rules:is_current(state, stored) then
    return stored ~= false
  end
  -- The server puts the fields that an update adds in an order of its own.
  local ours = coll.guards_document and #state == #stored and core.decode(state)
  return ours and same_values(ours, core.decode(stored)) or false
end

return read
