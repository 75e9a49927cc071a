-- Runs calls side by side, so that the driver's half second after each broken connection is spent
-- once. Clients join in with `host = loop.host`; outside `loop.run` their calls block.
local clock = require "spec.support.clock"
local host = require "mongo_occ.host"
local polling = require "mongo_occ.host.polling"

local loop = { host = polling.new() }

-- Returns each task's results as a list.
function loop.run(tasks)
  local results = {}
  for i, task in ipairs(tasks) do
    loop.host.spawn(function()
      results[i] = { task() }
    end)
  end
  while loop.host.poll() do
    clock.sleep(0.001)
  end
  return results
end

function loop.sleep(seconds)
  host.sleep(loop.host, seconds)
end

-- Lets the other tasks run until `is_ready()`.
function loop.wait_until(is_ready)
  while not is_ready() do
    loop.sleep(0.01)
  end
end

-- Until the proxy holds a message.
function loop.wait_for_held(proxy)
  loop.wait_until(function()
    return proxy:held() > 0
  end)
end

return loop
