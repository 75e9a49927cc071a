-- The call that each of many callers makes on its own player. `work` is "modify", "save", "get" or
-- a key of UPDATES, and `sharing` is "shared" or "unshared". If `tenancy` is "scoped", the
-- collection declares types, and each call makes a scope.
local documents = require "bench.harness.documents"
local occ = require "mongo_occ"

local ADD_GOLD = { ["$inc"] = { gold = 1 } }
local UPDATES = {
  update = {},
  ["update-true"] = { opts = { returning = false } },
  ["update-true-first"] = { opts = { returning = false }, id = 1 },
}

return function(uri, host, work, sharing, tenancy)
  local client = assert(occ.connect(uri, { host = host, batch = sharing == "shared" }))
  local is_scoped = tenancy == "scoped"
  local players = client:collection("players", is_scoped and { types = documents.TYPES } or nil)
  local held, tenants = {}, {}
  local function save(id)
    held[id] = held[id] or assert(players:get(id))
    documents.add_gold(held[id])
    return assert(players:save(held[id])), 0
  end
  if work == "save" then
    return save
  elseif UPDATES[work] then
    return function(id)
      return assert(players:update(UPDATES[work].id or id, ADD_GOLD, UPDATES[work].opts)), 0
    end
  end
  local method, fn = players[work], work == "modify" and documents.add_gold or nil
  return function(id)
    tenants[id] = tenants[id] or documents.tenant_of(id)
    local coll = is_scoped and players:scoped("tenant", tenants[id]) or players
    assert(assert(method(coll, id, fn))._id == id, "another player came back")
    return true, 0
  end
end
