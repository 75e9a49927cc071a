-- The call that each of many callers makes on its own player. `work` is "modify", "save" or
-- "get", and `sharing` is "shared" or "unshared".
local documents = require "bench.harness.documents"
local occ = require "mongo_occ"

return function(uri, host, work, sharing)
  local client = assert(occ.connect(uri, { host = host, batch = sharing == "shared" }))
  local players = client:collection("players")
  local held = {}
  local function save(id)
    held[id] = held[id] or assert(players:get(id))
    documents.add_gold(held[id])
    return assert(players:save(held[id])), 0
  end
  if work == "save" then
    return save
  end
  local method, fn = players[work], work == "modify" and documents.add_gold or nil
  return function(id)
    assert(assert(method(players, id, fn))._id == id, "another player came back")
    return true, 0
  end
end
