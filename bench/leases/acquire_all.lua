-- Takes the leases of players 1 to `count` under luv, some at a time, and returns them.
local loop = require "bench.harness.loop"

local AT_ONCE = 64

return function(players, count, settings)
  local leases = {}
  loop.together(AT_ONCE, function(first)
    for id = first, count, AT_ONCE do
      leases[id] = assert(players:acquire(id, settings))
    end
  end)
  return leases
end
