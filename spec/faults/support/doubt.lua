-- Leaves a write in doubt, on a fixture with a proxy.
local clock = require "spec.support.clock"

local doubt = {}

-- Cuts the client off as `call(opts)` sends `command`, until the call has ended. By the time that
-- this returns the call's results, a late request has reached the server.
function doubt.cut_off(t, fault, command, call)
  t.proxy:inject(fault, { commands = { command }, refuse = 60 })
  local result, message, failure = call { timeout = 0.7 }
  clock.wait_until("the fault to strike", function()
    return t.proxy:faults().total > 0
  end, 1)
  t.proxy:release()
  t.proxy:heal()
  return result, message, failure
end

return doubt
