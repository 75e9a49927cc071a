-- The proxy's process: its loop, and the control port that spec.support.proxy talks to.
local Link = require "spec.support.proxy.link"
local Peer = require "spec.support.proxy.peer"
local json = require "dkjson"
local rules = require "spec.support.proxy.rules"
local socket = require "socket"

local settings = json.decode(arg[1])

local actions =
  { backlog = Link.backlog, faults = rules.faults, take_commands = rules.take_commands }

function actions.inject(argument)
  rules.add(argument.fault, argument.rule or {})
end

function actions.heal()
  rules.clear()
  Link.heal()
end

function actions.refuse(seconds)
  rules.count("refuse")
  Link.refuse(seconds or math.huge)
end

function actions.silence(member_port)
  rules.count("silence")
  Link.silence(member_port)
end

function actions.release()
  Link.release(math.huge)
end

local function obey(connection)
  local line = connection:receive("*l")
  if line then
    local request = json.decode(line)
    local ok, result = pcall(actions[request.action], request.argument)
    connection:send(json.encode { [ok and "result" or "error"] = result } .. "\n")
  end
  connection:close()
end

local listener = assert(socket.bind("127.0.0.1", settings.port, 512))
local control = assert(socket.bind("127.0.0.1", settings.control_port))

local function wait(timeout)
  local readers, writers = { listener, control }, {}
  for connection, peer in pairs(Peer.open) do
    if not peer.silent then
      readers[#readers + 1] = connection
      writers[#writers + 1] = peer.outbox[1] and connection
    end
  end
  return socket.select(readers, writers, timeout)
end

local function step()
  local now = socket.gettime()
  local readable, writable = wait(math.min(Link.release(now) - now, 1))
  for connection, peer in pairs(Peer.open) do
    if writable[connection] then
      peer:flush()
    end
    if readable[connection] then
      peer:read()
    end
  end
  if readable[listener] then
    Link.accept(assert(listener:accept()), settings.server_port)
  end
  if readable[control] then
    obey(assert(control:accept()))
  end
end

math.randomseed(settings.seed)
rules.recording = settings.record
print("listening")
io.stdout:flush()
while true do
  step()
end
