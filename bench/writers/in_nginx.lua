-- Usage: in_nginx.lua URI WORK SHARING [TENANCY]. A writer that passes each order to nginx.
local nginx = require "spec.support.nginx"

local server = nginx.start {
  copy = { "bench" },
  env = { BENCH_URI = arg[1], BENCH_WORK = arg[2], BENCH_SHARING = arg[3], BENCH_TENANCY = arg[4] },
  init = "callers = require 'bench.nginx.callers'",
  locations = { ["/order"] = "callers.obey()" },
}

io.stdout:setvbuf("line")
print("ready nginx " .. server:log():match("nginx/([%d.]+)"))
for order in io.lines() do
  local reply = server:get("/order?" .. order:gsub(" ", "+"))
  assert(reply.status == 200, server:errors()[1])
  print(reply.body)
end
