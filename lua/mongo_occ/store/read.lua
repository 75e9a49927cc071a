-- Reads documents by key. `false` stands for a missing one.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local markers = require("mongo_occ.markers")
local transport = require("mongo_occ.io.transport")

---One document that a call is about.
---@class mongo_occ.Target
---@field coll mongo_occ.Collection
---@field key string|mongo_occ.State The BSON of its key's fields, or a state that has its `_id`.
---@field given? any The key, as the caller wrote it.
---@field options? string The BSON of its read's options, where they are not the usual ones.
---@field problem? mongo_occ.Failure

local read = {}

---The BSON of a key's paths and values.
---@param given any An `_id`, or an `occ.where`.
---@return string?, mongo_occ.Failure?
function read.key(given)
  if given == nil then
    check.misuse("the key is nil; occ.parse gives nil for bad text")
  end
  local key, message = core.encode(markers.fields_of(given) or { _id = given })
  message = message or core.key_fault(key)
  if message then
    return failure.invalid(message)
  end
  return key
end

---@param call mongo_occ.Call
---@param target mongo_occ.Target
---@param freshness? mongo_occ.Freshness In place of the call's.
---@return mongo_occ.State|false|nil, mongo_occ.Failure?
function read.one(call, target, freshness)
  local job = target.coll.rules:read(target.key, freshness or call.freshness, false, target.options)
  return transport.fetch(call, job)
end

---A failure that is about one of the keys makes that target the call's `culprit`.
---@param call mongo_occ.Call
---@param targets mongo_occ.Target[]
---@param freshness? mongo_occ.Freshness In place of the call's.
---@param versions_only? boolean The states may hold just `_id` and the version.
---@return (mongo_occ.State|false)[]?, mongo_occ.Failure?
function read.many(call, targets, freshness, versions_only)
  local jobs, states, problem = {}, {}, nil
  for i, target in ipairs(targets) do
    jobs[i] =
      target.coll.rules:read(target.key, freshness or call.freshness, versions_only, target.options)
    host.breathe(call.client.host)
  end
  transport.run_all(call, jobs, function(i, accepted)
    states[i], problem = transport.result(call, jobs[i], accepted)
    call.culprit = problem and problem.kind == "invalid" and targets[i] or nil
    return problem
  end)
  return not problem and states or nil, problem
end

---Whether what a read found would pass the guard of a write from `state`.
---@param coll mongo_occ.Collection
---@param state mongo_occ.State|false
---@param stored mongo_occ.State|false
---@return boolean
function read.confirms(coll, state, stored)
  if state and stored then
    return coll.rules:is_current(state, stored)
  end
  return state == stored
end

return read
