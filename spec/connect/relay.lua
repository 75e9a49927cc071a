-- A relay on 127.0.0.1, in a process of its own, for what the rig's proxy does not do.
--
--   relay.start({ port, ... }, { wire_version = 13 })   hello replies name that version
--   relay.start({ port, ... }, { announces = true })    a load balancer; ports take turns
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"

local relay = {}

local SOURCE = [[
  local socket = require "socket"
  local port, wire_version, announces = tonumber((...)), tonumber((select(2, ...))), select(3, ...)
  local targets, turn = { select(4, ...) }, 0
  local listener = assert(socket.bind("127.0.0.1", port))
  local peers = {}
  print "listening"
  io.stdout:flush()

  local function accept()
    turn = turn % #targets + 1
    local near, far = listener:accept(), assert(socket.connect("127.0.0.1", targets[turn]))
    if announces == "true" then
      far:send("PROXY TCP4 127.0.0.1 127.0.0.1 1 " .. port .. "\r\n")
    end
    peers[near], peers[far] = far, near
  end

  local function pass_message(from, to)
    local head = from:receive(4)
    local a, b, c, d = (head or ""):byte(1, 4)
    local body = head and from:receive(a + 256 * (b + 256 * (c + 256 * d)) - 4)
    if not body then
      peers[from], peers[to] = nil, nil
      return from:close(), to:close()
    elseif wire_version then
      body = body:gsub("(maxWireVersion.).", "%1" .. string.char(wire_version))
    end
    to:send(head .. body)
  end

  while true do
    local watched = { listener }
    for peer in pairs(peers) do
      watched[#watched + 1] = peer
    end
    for _, ready in ipairs((socket.select(watched))) do
      if ready == listener then
        accept()
      elseif peers[ready] then
        pass_message(ready, peers[ready])
      end
    end
  end
]]

-- Returns the start of a URI, up to its "?".
function relay.start(ports, options)
  local port = scratch.port()
  local arguments = { port, tostring(options.wire_version), tostring(options.announces) }
  for _, target in ipairs(ports) do
    arguments[#arguments + 1] = target
  end
  process.lua_source(SOURCE, arguments):wait_for_output("listening")
  return ("mongodb://127.0.0.1:%d/test?"):format(port)
end

return relay
