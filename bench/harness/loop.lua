-- Coroutines under luv, and how long they hold up its loop.
local clock = require "spec.support.clock"
local uv = require "luv"

local loop = { now = clock.now }

function loop.sleep(seconds)
  local timer, thread = uv.new_timer(), coroutine.running()
  uv.update_time()
  timer:start(math.ceil(seconds * 1000), 0, function()
    timer:close()
    assert(coroutine.resume(thread))
  end)
  coroutine.yield()
end

-- Calls `work(1)` to `work(count)`, each in a coroutine, and runs the loop until all have ended.
function loop.together(count, work)
  local running, problem = count, nil
  for i = 1, count do
    coroutine.wrap(function()
      local ok, trace = xpcall(function()
        work(i)
      end, debug.traceback)
      running, problem = running - 1, problem or not ok and trace
      uv.stop()
    end)()
  end
  while running > 0 do
    assert(uv.run() or running == 0, "a coroutine was never resumed")
  end
  assert(not problem, problem)
end

-- Runs `work` in a coroutine with the collector stopped. Gives the longest time, in milliseconds,
-- that a timer of 1 ms did not get its turn.
function loop.longest_pause(work)
  collectgarbage()
  collectgarbage("stop")
  local timer, last, longest = uv.new_timer(), uv.hrtime(), 0
  local function tick()
    local now = uv.hrtime()
    last, longest = now, math.max(longest, now - last)
  end
  timer:start(1, 1, tick)
  local ok, problem = pcall(loop.together, 1, work)
  tick()
  timer:close()
  uv.run("nowait")
  collectgarbage("restart")
  assert(ok, problem)
  return longest / 1e6
end

return loop
