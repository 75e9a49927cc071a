-- Every document that there has been. A key has several when it is deleted and created again; each
-- is known by its first id, its origin. One that is gone is taken from the call that deleted it.
--
-- A life is { collection, key, ids, versions }, with `doc` if it is still stored. `versions[n]` is
-- its version when it had n ids, where that is known.
local sighting = require "spec.soak.sighting"

local lives = {}

local Lives = {}
Lives.__index = Lives

local function name_of(collection, key, origin)
  return ("%s %s %s"):format(collection, key, origin or "")
end

-- The document of a call's key at `index` that began with `origin`, or nil.
function Lives:find(call, index, origin)
  return self.by_name[name_of(call.collection, call.keys[index], origin)]
end

function Lives:add(collection, key, ids)
  local life = { collection = collection, key = key, ids = ids, versions = {} }
  self.by_name[name_of(collection, key, ids[1])], self.all[#self.all + 1] = life, life
  return life
end

-- The latest state of each document that any call returned.
local function furthest_sightings(calls)
  local furthest = {}
  for _, call in ipairs(calls) do
    for index, word in ipairs(call.seen or {}) do
      local seen = sighting.parse(word)
      local name = name_of(call.collection, call.keys[index], seen.origin)
      if not furthest[name] or furthest[name].place < seen.place then
        furthest[name] = seen
      end
    end
  end
  return furthest
end

function Lives:add_deleted(call, check)
  local life = self:find(call, 1, call.deleting[1])
  if not life then
    self:add(call.collection, call.keys[1], call.deleting)
  elseif life.doc then
    check:blame("undead", call, "its document is still stored")
  else
    check:blame("undead", call, "another call deleted the same document")
  end
end

-- These return no document, or may not. They are never combined, so a list with the id of one was
-- really stored.
local BLIND = { update_many = true, update = true, update_or_create = true }

local function last_blind_write(ids, check)
  for place = #ids, 1, -1 do
    local claim = check.claims[ids[place]]
    if claim and BLIND[claim.call.op] then
      return place
    end
  end
  return 0
end

-- A delete in doubt explains a document's absence only if it had seen all that anybody saw. Ids
-- past that point are left out: in a combined group they may be changes that were never sent.
function Lives:add_vanished(call, furthest, check)
  local ids = call.deleting
  local seen = furthest[name_of(call.collection, call.keys[1], ids[1])]
  if seen and sighting.fits(seen, ids) and not self:find(call, 1, ids[1]) then
    local known = {}
    for place = 1, math.max(seen.place, last_blind_write(ids, check)) do
      known[place] = ids[place]
    end
    self:add(call.collection, call.keys[1], known)
  end
end

-- The one that vouches for the most comes first.
local function deletes_in_doubt(check)
  local calls = {}
  for _, call in ipairs(check.calls) do
    calls[#calls + 1] = call.deleting and check.is_in_doubt(call) and call or nil
  end
  table.sort(calls, function(a, b)
    return last_blind_write(a.deleting, check) > last_blind_write(b.deleting, check)
  end)
  return calls
end

-- `check` is the checker's state. Returns the lives; their list is the field `all`.
function lives.gather(check)
  local self = setmetatable({ by_name = {}, all = {} }, Lives)
  for collection, docs in pairs(check.stored) do
    for key, doc in pairs(docs) do
      self:add(collection, key, doc.ids).doc = doc
    end
  end
  for _, call in ipairs(check.calls) do
    if call.deleting and call.outcome == "ok" then
      self:add_deleted(call, check)
    end
  end
  local furthest = furthest_sightings(check.calls)
  for _, call in ipairs(deletes_in_doubt(check)) do
    self:add_vanished(call, furthest, check)
  end
  return self
end

return lives
