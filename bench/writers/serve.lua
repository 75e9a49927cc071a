-- A Lua writer's side of the protocol in bench/harness/team.lua.
local clock = require "spec.support.clock"
local obey = require "bench.writers.obey"

local BLOCKING = { now = clock.now, sleep = clock.sleep }

function BLOCKING.together(count, work)
  assert(count == 1, "a blocking writer has one caller")
  work(1)
end

-- obey.lua describes `call` and `loop`.
return function(version, call, loop)
  print("ready " .. version)
  io.stdout:flush()
  for order in io.lines() do
    print(obey(order, loop or BLOCKING, call))
    io.stdout:flush()
  end
end
