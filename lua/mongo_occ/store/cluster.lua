-- Keeps a table from landing on another cluster than the one that it was read from.

local conflict = require("mongo_occ.store.conflict")
local failure = require("mongo_occ.failure")
local read = require("mongo_occ.store.read")

local cluster = {}

---Text that names a client's cluster: the hosts of its URI, and then its servers' fingerprints.
---@param client mongo_occ.Client
---@return string
function cluster.of(client)
  return client.hosts .. " " .. (client.fingerprints or client.pool:fingerprints())
end

local function split(text)
  return text:match("^(%S*) ?(.*)$")
end

---@param record mongo_occ.Record
local function source_of(record)
  return record.coll.cluster or cluster.of(record.coll.client)
end

local function share_a_fingerprint(ours, theirs)
  for word in ours:gmatch("%S+") do
    if (" " .. theirs):find(" " .. word .. " ", 1, true) then
      return true
    end
  end
  return false
end

---Whether a table was read through other hosts than the client's, and is yet to be checked.
---@param client mongo_occ.Client
---@param record mongo_occ.Record
---@return boolean
function cluster.is_foreign(client, record)
  return record.coll.client ~= client
    and record.checked_for ~= client.hosts
    and split(source_of(record)) ~= client.hosts
end

---Gives each target that is from another cluster its problem. Routers do not say which cluster they
---serve, so a document at the table's version must also have the table's content.
---@param call mongo_occ.Call
---@param targets { coll: mongo_occ.Collection, key: any, record: mongo_occ.Record, problem: any }[]
function cluster.check(call, targets)
  local states, unread = read.many(call, targets)
  local _, ours = split(cluster.of(call.client))
  for i, target in ipairs(targets) do
    local rules, record, stored = target.coll.rules, target.record, states and states[i]
    if unread then
      target.problem = unread
    elseif not share_a_fingerprint(ours, (select(2, split(source_of(record))))) then
      target.problem = failure.new("invalid", "this table was read from another cluster")
    elseif
      stored
      and rules:is_current(record.state, stored)
      and not rules:has_same_values(record.state, stored)
    then
      target.problem = conflict.with(target.coll, stored)
    else
      record.checked_for = call.client.hosts
    end
  end
end

return cluster
