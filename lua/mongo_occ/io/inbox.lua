-- Who waits for which job in an event loop. Host adapters watch it and call `dispatch`.

local core = require("mongo_occ.core")

---@class mongo_occ.Inbox
---@field handle any
---@field private fork_count integer
---@field private waiting table<number, mongo_occ.Event[]> Saves of one table wait for one job.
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
    found = setmetatable({ handle = core.inbox(), fork_count = fork_count, waiting = {} }, Inbox)
    by_host[host] = found
  end
  return found
end

---A descriptor that turns readable when jobs finish. It stays the library's: never close it.
---Dispatch once before you first wait on it.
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
    local events = self.waiting[number]
    self.waiting[number] = nil
    for i = 1, events and #events or 0 do
      events[i]:wake()
    end
  end
end

---Has every caller look again at what it waits for.
function Inbox:wake_all()
  for _, events in pairs(self.waiting) do
    for _, event in ipairs(events) do
      event:wake()
    end
  end
end

---Whether any caller is waiting for a job. The pool ends the job of one that was killed.
---@return boolean
function Inbox:is_awaited()
  return next(self.waiting) ~= nil
end

---Has the event woken when the job ends. False if it has ended.
---@param job mongo_occ.Job
---@param event mongo_occ.Event
---@return boolean
function Inbox:expect(job, event)
  local number = job:watch(self.handle)
  local events = number and self.waiting[number]
  if events then
    for _, known in ipairs(events) do
      if known == event then
        return true
      end
    end
    events[#events + 1] = event
  elseif number then
    self.waiting[number] = { event }
  end
  return number ~= nil
end

return inbox
