-- The call that each of many callers makes on its own player. `work` is "modify" or "get", and
-- `sharing` is "shared" or "unshared".
local documents = require "bench.harness.documents"
local occ = require "mongo_occ"

return function(uri, host, work, sharing)
  local client = assert(occ.connect(uri, { host = host, batch = sharing == "shared" }))
  local players = client:collection("players")
  local method, fn = players[work], work == "modify" and documents.add_gold or nil
  return function(id)
    assert(assert(method(players, id, fn))._id == id, "another player came back")
    return true, 0
  end
end
