-- The collections, for every service and for tool.lua. The services of one process each get a
-- client of their own, and share its threads and connections.
local occ = require "mongo_occ"

local client = assert(occ.connect((assert(os.getenv("MONGODB_URI"), "set MONGODB_URI"))))
local db = os.getenv("GAME_DB") or "game"

return {
  client = client,
  players = client:collection("players", { db = db }),
  guilds = client:collection("guilds", { db = db }),
  offers = client:collection("offers", { db = db, types = { _id = "object_id" } }),
}
