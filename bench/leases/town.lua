-- Runs in Skynet's main service. Starts `count` agents, and gives the percentages of one core that
-- Skynet and the server use while they are idle: with a lease each, and then without.
local skynet = require "skynet"

local AT_ONCE = 64

-- Linux counts in hundredths of a second, as Skynet's clock does.
local function processor_ticks(pid)
  local file = assert(io.open(("/proc/%s/stat"):format(pid)))
  local user, system = file:read("*a"):match("%) " .. ("%S+ "):rep(11) .. "(%d+) (%d+)")
  file:close()
  return tonumber(user) + tonumber(system)
end

local function idle_shares(server_pid, seconds)
  local began, own, server = skynet.now(), processor_ticks("self"), processor_ticks(server_pid)
  skynet.sleep(math.ceil(seconds * 100))
  own, server = processor_ticks("self") - own, processor_ticks(server_pid) - server
  local passed = skynet.now() - began
  return 100 * own / passed .. " " .. 100 * server / passed
end

local function tell_all(agents, command)
  local running, problem = AT_ONCE, nil
  for first = 1, AT_ONCE do
    skynet.fork(function()
      for id = first, #agents, AT_ONCE do
        local ok, message = pcall(skynet.call, agents[id], "lua", command, id)
        problem = problem or not ok and message
      end
      running = running - 1
    end)
  end
  repeat
    skynet.sleep(1)
  until running == 0
  assert(not problem, problem)
end

return function(count, server_pid, seconds)
  local agents = {}
  for id = 1, count do
    agents[id] = skynet.newservice("agent")
  end
  local without = idle_shares(server_pid, seconds / 4)
  tell_all(agents, "acquire")
  local with = idle_shares(server_pid, seconds)
  tell_all(agents, "release")
  return with .. " " .. without
end
