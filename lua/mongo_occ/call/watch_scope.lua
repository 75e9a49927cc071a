-- What a scoped stream may show. An event does not say whose document it was, so it counts only if
-- the document is in the scope now, and was then.

local core = require("mongo_occ.core")
local transport = require("mongo_occ.io.transport")

---Whether a document was in the scope at a time, which some of its events share.
---@class mongo_occ.ScopeProof
---@field time any
---@field is_own? boolean Nil until the server has been asked.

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

---Whether the document is sure to have been in the same scope before the event as after it.
---@param event mongo_occ.ChangeEvent
---@param roots table<string, true> The top-level fields that the scope is in.
local function keeps_scope(event, roots)
  for _, path in ipairs(event.paths or {}) do
    if roots[path:match("^[^.]*")] then
      return false
    end
  end
  return event.paths ~= nil
end

---Drops the events of documents that are not the scope's now, and gives the others their `proof`.
---It goes back in time: one proof serves a document's events up to one that may have moved it.
---@param call mongo_occ.Call
---@param batch mongo_occ.Batch
---@return mongo_occ.Failure?
function watch_scope.sift(call, batch)
  local coll, events, ids, roots = call.coll, batch.events, {}, {}
  for i, event in ipairs(events) do
    ids[i] = { _id = { ["$eq"] = event.id } }
  end
  for _, path in ipairs(core.field_names(coll.scope)) do
    roots[path:match("^[^.]*")] = true
  end
  local own, problem = find(call, { filter = { ["$or"] = ids } })
  local proofs = {} -- By document: nil before its last event, and false after a possible move.
  for i = #events, 1, -1 do
    local event, is_current = events[i], nil
    local id = core.identity(core.encode({ _id = event.id }))
    local stored = event.kind ~= "delete" and own[id]
    if stored and is_random(coll, event.version) then
      local earlier = core.encode({ [coll.field] = event.version })
      local version = coll.rules:version(stored)
      is_current = version == event.version and proofs[id] == nil or nil
      stored = version == event.version or version and not coll.rules:was_remade(earlier, stored)
    end
    event.proof = stored and (proofs[id] or { time = event.time, is_own = is_current }) or nil
    proofs[id] = keeps_scope(event, roots) and event.proof or false
  end
  batch.events = {}
  for _, event in ipairs(events) do
    batch.events[#batch.events + 1] = event.proof and event or nil
  end
  return problem
end

---Whether the document was in the scope when the event happened. The server knows for five minutes.
---@param call mongo_occ.Call
---@param event mongo_occ.ChangeEvent
---@return boolean, mongo_occ.Failure?
function watch_scope.prove(call, event)
  local proof = event.proof --[[@as mongo_occ.ScopeProof]]
  if proof.is_own == nil then
    local found, problem = find(call, {
      filter = { _id = { ["$eq"] = event.id } },
      readConcern = { level = "snapshot", atClusterTime = proof.time },
    })
    if problem then
      return false, problem
    end
    proof.is_own = next(found) ~= nil
  end
  return proof.is_own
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
