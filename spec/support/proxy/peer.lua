-- One socket of the proxy, which reads and writes whole messages and never blocks. While
-- its field `silent` is set it does neither, and so does not notice a hang-up.
local wire = require "spec.support.proxy.wire"

local Peer = {}
Peer.__index = Peer

-- Every open peer, by its socket.
Peer.open = {}

-- `on_message(message)` gets each message; `on_close()` is called when the other end hangs up.
function Peer.new(connection, on_message, on_close)
  connection:settimeout(0)
  connection:setoption("tcp-nodelay", true)
  local self = setmetatable({
    socket = connection,
    on_message = on_message,
    on_close = on_close,
    parts = {},
    missing = 4,
    outbox = {},
    sent = 0,
  }, Peer)
  Peer.open[connection] = self
  return self
end

function Peer:close()
  Peer.open[self.socket] = nil
  self.socket:close()
  self.closed = true
end

function Peer:hung_up()
  self:close()
  self.on_close()
end

function Peer:take(bytes)
  self.parts[#self.parts + 1] = bytes
  self.missing = self.missing - #bytes
  if self.missing > 0 then
    return
  end
  local message = table.concat(self.parts)
  if #message < wire.size(message) then
    self.parts, self.missing = { message }, wire.size(message) - #message
  else
    self.parts, self.missing = {}, 4
    self.on_message(message)
  end
end

function Peer:read()
  while not self.closed and not self.silent do
    local bytes, problem, partial = self.socket:receive(self.missing)
    self:take(bytes or partial)
    if problem == "timeout" then
      return
    elseif problem then
      self:hung_up()
    end
  end
end

function Peer:flush()
  while self.outbox[1] and not self.closed and not self.silent do
    local done, problem, last = self.socket:send(self.outbox[1], self.sent + 1)
    if done then
      table.remove(self.outbox, 1)
      self.sent = 0
    elseif problem == "timeout" then
      self.sent = last
      return
    else
      self:hung_up()
    end
  end
end

function Peer:send(message)
  table.insert(self.outbox, message)
  self:flush()
end

return Peer
