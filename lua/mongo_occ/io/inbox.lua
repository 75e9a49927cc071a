-- Who waits for which job in an event loop. Host adapters watch it and call `dispatch`.

local core = require("mongo_occ.core")

---@class mongo_occ.Inbox
---@field handle any
---@field last_number number
---@field private fork_count integer
---@field private flights table<number, mongo_occ.Flight>
---@field private count integer
---@field private swept number
local Inbox = {}
Inbox.__index = Inbox

local inbox = {}

local by_host = setmetatable({}, { __mode = "k" })

---A host's inbox in this Lua state. The child of a fork gets a new one.
---@param host mongo_occ.Host
---@return mongo_occ.Inbox
function inbox.of(host)
  local found, fork_count = by_host[host], core.fork_count()
  if not found or found.fork_count ~= fork_count then
    found = setmetatable({
      handle = core.inbox(),
      fork_count = fork_count,
      flights = {},
      count = 0,
      swept = 0,
      last_number = 0.0,
    }, Inbox)
    by_host[host] = found
  end
  return found
end

---A descriptor that turns readable when jobs finish. It stays the library's: never close it.
---@return integer
function Inbox:descriptor()
  return (assert(self.handle:pipe()))
end

---For a loop that cannot adopt a descriptor: the path of a private unix socket. Connect to it, call
---`accept`, and then read the connection instead.
---@return string
function Inbox:listen()
  local chosen = os.getenv("TMPDIR") or ""
  local parent = chosen ~= "" and chosen or "/tmp"
  local path, cause = self.handle:listen(parent)
  return path or error(("cannot make a socket in %s: %s"):format(parent, cause), 0)
end

function Inbox:accept()
  assert(self.handle:accept())
end

---Wakes the callers whose jobs have finished. It never yields.
---@param already_read? boolean The loop has read the descriptor itself.
function Inbox:dispatch(already_read)
  if not already_read then
    self.handle:drain()
  end
  for number in self.handle.take, self.handle do
    local flight = self.flights[number]
    if flight then
      self:forget(flight)
      flight.event:wake()
    end
  end
end

---Whether any caller is waiting for a job.
---@return boolean
function Inbox:is_awaited()
  local now = core.now()
  -- A caller that was killed cannot withdraw from a job that never finishes.
  if now > self.swept + 1 then
    self.swept = now
    for _, flight in pairs(self.flights) do
      if now > flight.limit + 1 then
        self:forget(flight)
      end
    end
  end
  return self.count > 0
end

---@param flight mongo_occ.Flight
function Inbox:expect(flight)
  if not self.flights[flight.number] then
    self.flights[flight.number], self.count = flight, self.count + 1
  end
end

---@param flight mongo_occ.Flight
function Inbox:forget(flight)
  if self.flights[flight.number] then
    self.flights[flight.number], self.count = nil, self.count - 1
  end
end

return inbox
