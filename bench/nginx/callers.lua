-- Callers as light threads of one request, so that no HTTP work competes with them for the cores.
-- luacheck: read globals ngx
local caller = require "bench.writers.caller"
local obey = require "bench.writers.obey"

local work, sharing = os.getenv("BENCH_WORK"), os.getenv("BENCH_SHARING")
local call = caller(os.getenv("BENCH_URI"), "openresty", work, sharing, os.getenv("BENCH_TENANCY"))
local loop, callers = {}, {}

function loop.now()
  ngx.update_time()
  return ngx.now()
end

function loop.sleep(seconds)
  ngx.sleep(math.max(seconds, 0.001))
end

function loop.together(count, task)
  local threads = {}
  for i = 1, count do
    threads[i] = ngx.thread.spawn(task, i)
  end
  for _, thread in ipairs(threads) do
    assert(ngx.thread.wait(thread))
  end
end

function callers.obey()
  ngx.print(obey(ngx.unescape_uri(ngx.var.args), loop, call))
end

return callers
