-- The collections, for every service and for tool.lua. The services of one process each get a
-- client of their own, and share its threads and connections.
local occ = require "mongo_occ"

local uri = assert(os.getenv("MONGODB_URI"), "set MONGODB_URI")
local client = assert(occ.connect(uri, { timeout = 5 }))
local db = os.getenv("GAME_DB") or "game"

return {
  client = client,
  guilds = client:collection("guilds", { db = db }),
  players = client:collection("players", {
    db = db,
    -- Every field that both the agent and somebody else may change needs a rule.
    merge = { gold = "sum", hunts = "sum", mail = "items" },
    validate = function(player)
      return player.gold >= 0, "not enough gold"
    end,
  }),
}
