-- The documents of the scenarios of changes. Their counters start at 1, so a gap shows.
local world = { COLLECTION = "plain", BUSY = "busy", QUIET = 40 }

function world.collection(client)
  return client:collection(world.COLLECTION, { version = { start = 1 } })
end

return world
