-- luv: a call in a coroutine yields, and a callback of the loop resumes it.

local core = require("mongo_occ.core")
local resume = require("mongo_occ.host.resume")

local adapter = { suspends = core.can_yield }

-- Some versions of luv run every callback on the coroutine that loaded them, which then cannot be
-- resumed. So a caller's coroutine leaves that to one which lasts, and has nothing else to do.
local caller, is_main = coroutine.running()
if caller and not is_main and not package.loaded.luv then
  local loader = coroutine.create(function()
    require("luv")
  end)
  assert(coroutine.resume(loader))
  function adapter.suspends()
    return core.can_yield() and coroutine.running() ~= loader
  end
end

local uv = require("luv")

local function close(timer)
  if not timer:is_closing() then
    timer:close()
  end
end

local function resume_after(milliseconds, thread)
  local timer = uv.new_timer()
  local function fire()
    close(timer)
    resume(thread)
  end
  timer:start(milliseconds, 0, fire)
  return timer, fire
end

local Event = {}
Event.__index = Event

function Event:wait(seconds)
  -- A timer of no time would fire before the loop looks at its descriptors.
  local milliseconds = math.max(1, math.ceil(seconds * 1000))
  self.timer, self.fire = resume_after(milliseconds, (coroutine.running()))
  coroutine.yield()
  close(self.timer)
  self.timer, self.fire = nil, nil
end

function Event:wake()
  if self.timer and not self.timer:is_closing() then
    self.timer:start(0, 0, self.fire)
  end
end

function adapter.event()
  return setmetatable({}, Event)
end

local watched, handle

function adapter.watch(inbox)
  if watched ~= inbox or handle:is_closing() then
    watched, handle = inbox, assert(uv.new_poll(inbox:descriptor()))
    handle:start("r", function()
      inbox:dispatch()
    end)
    -- The waiters' timers keep the loop running, so it ends when nobody waits.
    handle:unref()
  end
end

function adapter.spawn(task)
  resume_after(0, coroutine.create(task))
end

---luv answers an error in a callback by calling `exit`, so no finalizer runs, and its loop is over.
function adapter.before_exit(task)
  core.at_exit(function()
    function adapter.suspends()
      return false
    end
    task()
  end)
end

return adapter
