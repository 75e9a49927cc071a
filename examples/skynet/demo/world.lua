-- Starts game servers, players and the tool, for the tour. It is no part of the game.
local socket = require "socket"

local HOME = debug.getinfo(1, "S").source:match("^@(.*/)") .. ".."
local LUA = os.getenv("LUA") or "lua5.4"

local world = {}

local running = {}

-- Calls `probe` until it returns a true value, for at most that many seconds.
function world.poll(probe, seconds)
  local deadline = socket.gettime() + seconds
  while socket.gettime() < deadline do
    if probe() then
      return true
    end
    socket.sleep(0.02)
  end
  return false
end

local function quote(word)
  return "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
end

-- The shell's command for a program that runs in the example's directory, and dies with this one.
local function command(settings, words)
  local line = { "cd", quote(HOME), "&& exec setpriv --pdeathsig KILL env" }
  for name, value in pairs(settings) do
    line[#line + 1] = quote(name .. "=" .. value)
  end
  for _, word in ipairs(words) do
    line[#line + 1] = quote(word)
  end
  return table.concat(line, " ")
end

local function free_ports()
  local a, b = assert(socket.bind("127.0.0.1", 0)), assert(socket.bind("127.0.0.1", 0))
  local first, second = select(2, a:getsockname()), select(2, b:getsockname())
  a:close()
  b:close()
  return tonumber(first), tonumber(second)
end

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
  local port, console_port = free_ports()
  local env = { GAME_PORT = port, GAME_CONSOLE_PORT = console_port }
  for name, value in pairs(settings) do
    env[name] = value
  end
  local path = os.tmpname()
  local log, text = assert(io.open(path)), ""
  local skynet = command(env, { os.getenv("SKYNET_DIR") .. "/skynet", "config" })
  local pipe = assert(io.popen(("exec 3>%s; echo $$; %s >&3 3>&-"):format(quote(path), skynet)))
  local server = { port = port, console_port = console_port, pipe = pipe, pid = pipe:read() }
  running[server] = true
  os.remove(path)

  local is_up = world.poll(function()
    text = text .. log:read("a")
    return text:find("listening")
  end, 60)
  log:close()
  return is_up and server or error("Skynet did not start:\n" .. text, 0)
end

-- Waits for a server to end, and returns whether it ended well.
function world.wait(server)
  running[server] = nil
  return server.pipe:close()
end

function world.kill(server)
  os.execute("kill -KILL " .. server.pid)
  world.wait(server)
end

function world.kill_all()
  for server in pairs(running) do
    world.kill(server)
  end
end

function world.console(server, line)
  return world.connect(server.console_port)(line)
end

-- Returns what the tool printed.
function world.tool(settings, line)
  local words = { LUA, "tool.lua" }
  for word in line:gmatch("%S+") do
    words[#words + 1] = word
  end
  local tool = assert(io.popen(command(settings, words) .. " 2>&1"))
  local output = tool:read("a")
  tool:close()
  return output:match("[^\n]*")
end

return world
