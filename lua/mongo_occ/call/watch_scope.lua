-- What a scoped stream may show. An event does not say whose document it was, so it counts only if
-- the document is in the scope now, and was then.

local core = require("mongo_occ.core")
local transport = require("mongo_occ.io.transport")

local watch_scope = {}

-- A counter between these started at random, so no other document with its `_id` has come near it.
local LEAST_RANDOM, MOST_RANDOM = 1e13, 1e14
-- The end of a resume token that has only a time, after the 18 digits that say which.
local ONLY_A_TIME = "2B0229296E04"

local function find(call, query)
  query.projection = { [call.coll.field] = 1 }
  local job = assert(call.coll.rules:query("all_seen", "find", core.encode(query)))
  local states, state, problem = {}, transport.fetch(call, job)
  while state do
    states[core.identity(core.id_key(state))], state = state, job:next()
  end
  return states, problem
end

local function is_random(coll, version)
  return coll.version_type == "counter"
    and type(version) == "number"
    and version >= LEAST_RANDOM
    and version < MOST_RANDOM
    and not core.decode(coll.settings).start
end

---Drops the events that are not the scope's. Those that keep their `time` still need `prove`.
---@param call mongo_occ.Call
---@param batch mongo_occ.Batch
---@return mongo_occ.Failure?
function watch_scope.sift(call, batch)
  local coll, ids, kept = call.coll, {}, {}
  for i, event in ipairs(batch.events) do
    ids[i] = { _id = { ["$eq"] = event.id } }
  end
  local own, problem = find(call, { filter = { ["$or"] = ids } })
  for _, event in ipairs(batch.events) do
    local stored = event.kind ~= "delete" and own[core.identity(core.encode({ _id = event.id }))]
    if stored and is_random(coll, event.version) then
      local earlier = core.encode({ [coll.field] = event.version })
      local version = coll.rules:version(stored)
      stored = version == event.version or version and not coll.rules:was_remade(earlier, stored)
      event.time = nil
    end
    kept[#kept + 1] = stored and event or nil
  end
  batch.events = kept
  return problem
end

---Whether the document was in the scope when the event happened. The server knows for five minutes.
---@param call mongo_occ.Call
---@param event mongo_occ.ChangeEvent
---@return boolean, mongo_occ.Failure?
function watch_scope.prove(call, event)
  local found, problem = find(call, {
    filter = { _id = { ["$eq"] = event.id } },
    readConcern = { level = "snapshot", atClusterTime = event.time },
  })
  return next(found) ~= nil, problem
end

---A token to hand out in place of `later`, which may spell out another scope's `_id`.
---@param token string The last that was handed out.
---@param later string
---@return string
function watch_scope.advance(token, later)
  local bare = later:sub(1, 18) .. ONLY_A_TIME
  return bare:sub(1, 18) > token:sub(1, 18) and bare or token
end

return watch_scope
