-- Makes the new server at MONGODB_URI a replica set of one node.
local occ = require "mongo_occ"

local client = assert(occ.connect(os.getenv("MONGODB_URI"), { timeout = 60 }))
assert(client:command({ replSetInitiate = {} }, { db = "admin" }))
-- A read waits until the node is the primary.
assert(client:collection("none"):find())
client:close()
