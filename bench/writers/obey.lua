-- Carries out one order of the protocol in bench/harness/team.lua, and returns the answer.
--
-- `loop` has `now`, `sleep` and `together`, as bench/harness/loop.lua does. `call(id, began)` makes
-- one call on that player, and returns whether it succeeded and how often it retried.
return function(order, loop, call)
  local start, stop, callers = order:match("(%S+) (%S+) (%S+)")
  start, stop = tonumber(start), tonumber(stop)
  local in_time, successes, failures, retries, slowest = 0, 0, 0, 0, 0
  loop.together(tonumber(callers), function(id)
    loop.sleep(math.max(0, start - loop.now()))
    local began = loop.now()
    while began < stop do
      local ok, retried = call(id, began)
      local ended = loop.now()
      if ok then
        in_time, successes = in_time + (ended <= stop and 1 or 0), successes + 1
      else
        failures = failures + 1
      end
      retries, slowest, began = retries + retried, math.max(slowest, ended - began), ended
    end
  end)
  return table.concat({ in_time, successes, failures, retries, slowest }, " ")
end
