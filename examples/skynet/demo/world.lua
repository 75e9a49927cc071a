-- Starts game servers, players and the tool, for the tour and the spec. It is no part of the game:
-- the processes come from the test rig, which ends them too.
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"
local skynet = require "spec.hosts.support.skynet"
local socket = require "socket"

local HOME = process.path("examples/skynet")

local world = {}

-- Returns a function that sends a line, if given one, and returns the next reply; and the socket.
function world.connect(port)
  local connection = assert(socket.connect("127.0.0.1", port))
  connection:settimeout(60)
  return function(line)
    if line then
      connection:send(line .. "\n")
    end
    return (connection:receive())
  end,
    connection
end

-- `settings` holds the environment variables that README.md lists.
function world.start(settings)
  local server = { port = scratch.port(), console_port = scratch.port() }
  local env = {
    OCC_SKYNET_BUILD = skynet.build(),
    GAME_PORT = server.port,
    GAME_CONSOLE_PORT = server.console_port,
  }
  for name, value in pairs(settings) do
    env[name] = value
  end
  server.process = process.spawn(
    { skynet.directory .. "/skynet", "config" },
    { cwd = HOME, env = env }
  )
  server.process:wait_for_output("listening")
  return server
end

function world.console(server, line)
  return world.connect(server.console_port)(line)
end

-- Returns what the tool printed.
function world.tool(settings, line)
  local words = { "tool.lua" }
  for word in line:gmatch("%S+") do
    words[#words + 1] = word
  end
  local tool = process.lua(words, { cwd = HOME, env = settings })
  tool:wait()
  return (tool:stdout() .. tool:stderr()):match("[^\n]*")
end

return world
