-- Reads every document of the iterator that `open` gives. Prints the seconds that took, the sum of
-- the ids, and the process's peak memory.
local clock = require "spec.support.clock"
local usage = require "bench.harness.usage"

return function(open)
  local began, sum = clock.now(), 0
  for doc in open() do
    sum = sum + doc._id
  end
  print(clock.now() - began, sum, usage.peak_megabytes("self"))
end
