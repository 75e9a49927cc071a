-- Skynet. Each service has an inbox, which Skynet's socket thread reads; all share the pools.

local core = require("mongo_occ.core")
local skynet = require("skynet")

local adapter = { shares_pools = true, suspends = core.can_yield, spawn = skynet.fork }

-- In hundredths of a second. Skynet cannot cancel a timer, so long ones would pile up.
local LONGEST_SLEEP = 100

---Skynet has no hook for this, and `skynet.exit` ends every other coroutine at once.
function adapter.before_exit(task)
  local exit = skynet.exit
  function skynet.exit()
    task()
    return exit()
  end
end

local Event = {}
Event.__index = Event

function Event:wait(seconds)
  skynet.sleep(math.min(math.ceil(seconds * 100), self.longest or LONGEST_SLEEP), self)
end

function Event:wake()
  skynet.wakeup(self)
end

function adapter.event()
  return setmetatable({}, Event)
end

-- Any service takes debug commands, so one can wake another without a protocol of its own.
local RING, listeners = "MONGO_OCC_RING", setmetatable({}, { __mode = "k" })

adapter.bell = { address = skynet.self }

function adapter.bell.event()
  require("skynet.debug").reg_debugcmd(RING, function()
    for event in pairs(listeners) do
      event:wake()
    end
  end)
  local event = setmetatable({ longest = math.huge }, Event)
  listeners[event] = true
  return event
end

function adapter.bell.ring(address)
  skynet.send(tonumber(address), "debug", RING)
end

---A gate takes all of its service's socket messages, and `skynet.socket` cannot load beside it.
local function is_gate()
  return not package.loaded["skynet.socket"]
    and (package.loaded["snax.gateserver"] or skynet.dispatch("socket"))
end

---Ends only if the service cannot have its descriptor read. Out of descriptors, it raises.
local function listen(inbox)
  local socket = require("skynet.socket")
  local id = socket.bind(inbox:descriptor())
  if id then
    repeat
      inbox:dispatch(true)
    until not socket.read(id)
    socket.close(id)
  end
end

local watching, asked = false, 0
local pause = adapter.event()

---Polls for as long as it cannot listen. It slows down while nobody begins to wait, since a lease
---waits for changes all the time.
local function keep_watch(inbox)
  repeat
    if not is_gate() then
      pcall(listen, inbox)
    end
    pause:wait(math.min(math.max((core.now() - asked) / 10, 0.01), 0.4))
    inbox:dispatch()
  until not inbox:is_awaited()
  watching = false
end

function adapter.watch(inbox)
  local was_slow = core.now() - asked > 0.1
  asked = core.now()
  if was_slow then
    pause:wake()
  end
  if not watching then
    watching = true
    skynet.fork(keep_watch, inbox)
  end
end

return adapter
