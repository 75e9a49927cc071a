-- Owns the connections, and starts an agent for each player. It keeps no list of who is online:
-- the lease decides that, on this server and on every other.
local serve = require "serve"
local skynet = require "skynet"
local socket = require "skynet.socket"

local listener
local connections = {} -- true while a connection is open, and false while its player is leaving
local unsaved = 0
local commands = {}

local function read(fd)
  local line = connections[fd] and socket.readline(fd)
  return connections[fd] and line
end

local function reply(fd, text)
  socket.write(fd, text .. "\n")
end

-- One command at a time, so a player's commands never overlap.
local function play(fd, agent)
  local line = read(fd)
  while line and not line:find("^logout%s*$") do
    local ok, answer = pcall(skynet.call, agent, "lua", "play", line)
    reply(fd, ok and answer or "error the command failed")
    line = read(fd)
  end
end

local function session(fd)
  socket.start(fd)
  socket.limit(fd, 8192)
  -- A real server checks a password or a token here.
  local name = (read(fd) or ""):match("^login ([%w_]+)%s*$")
  if not name then
    return reply(fd, "error say: login NAME")
  end
  local agent = skynet.newservice("agent")
  local entered, answer = skynet.call(agent, "lua", "enter", name, fd)
  reply(fd, answer)
  if entered then
    pcall(play, fd, agent) -- whatever happens to the connection, the player is saved
  end
  local saved = skynet.call(agent, "lua", "leave")
  unsaved = unsaved + (saved and 0 or 1)
  reply(fd, saved and "bye" or "bye, not saved")
end

local function accept(fd)
  connections[fd] = true
  skynet.fork(function()
    xpcall(session, skynet.error, fd)
    socket.close(fd)
    connections[fd] = nil
  end)
end

function commands.kick(fd, why)
  if connections[fd] then
    connections[fd] = false
    reply(fd, "bye, " .. why)
    socket.shutdown(fd)
  end
end

-- Returns when every agent has made its last save. skynet.abort would make them one at a time.
function commands.shutdown()
  local before = unsaved
  socket.close(listener)
  for fd in pairs(connections) do
    commands.kick(fd, "the server is shutting down")
  end
  while next(connections) do
    skynet.sleep(1)
  end
  return unsaved == before and "ok" or ("error %d players were not saved"):format(unsaved - before)
end

serve(commands, function()
  listener = socket.listen("127.0.0.1", tonumber(skynet.getenv("port")), 1024)
  socket.start(listener, accept)
end)
