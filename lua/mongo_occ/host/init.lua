-- Finds the adapter through which calls wait.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")

---What one caller sleeps on. A wait may end early; a wake with nobody waiting may be lost.
---@class mongo_occ.Event
---@field wait fun(self: mongo_occ.Event, seconds: number) Suspends until woken, or for that long.
---@field wake fun(self: mongo_occ.Event) Schedules the waiter. It neither runs it nor yields.

---Lets one Lua state wake another, so that idle ones need not keep looking for work.
---@class mongo_occ.Bell
---@field address fun(): integer This state's.
---@field event fun(): mongo_occ.Event One that a ring at this state's address also wakes.
---@field ring fun(address: string)

---@class mongo_occ.Host
---@field event fun(): mongo_occ.Event
---Called before each wait for a job: keep calling `inbox:dispatch()` while `inbox:is_awaited()`.
---@field watch fun(inbox: mongo_occ.Inbox)
---@field spawn? fun(task: fun()) Runs a task soon, apart from its caller. Combining needs it.
---@field background? fun(task: fun()) In place of `spawn`, for the long task that keeps leases.
---@field is_exiting? fun(): boolean Whether the process is ending, and must release its leases.
---@field before_exit? fun(task: fun()) Has a task, which may wait, run when the program calls exit.
---@field bell? mongo_occ.Bell
---@field suspends? fun(): boolean Whether the caller can be suspended now; if not, the call blocks.
---@field shares_pools? boolean Whether equal clients in all Lua states of the process use one pool.

local host = {}

local NAMES = { "blocking", "openresty", "skynet", "cqueues", "luv" }

local function detect()
  if package.loaded.ngx then
    return "openresty"
  end
  return rawget(_G, "SERVICE_NAME") and "skynet" or "blocking"
end

---@param choice? string|table
---@return mongo_occ.Host
function host.find(choice)
  if type(choice) == "table" then
    check.argument(choice.event, "function", "the host's event")
    check.argument(choice.watch, "function", "the host's watch")
    return choice
  end
  local wanted = choice or detect()
  for _, name in ipairs(NAMES) do
    if name == wanted then
      return (require("mongo_occ.host." .. name))
    end
  end
  local names = table.concat(NAMES, ", ")
  return check.misuse('unknown host "%s"; use %s, or an adapter', wanted, names) --[[@as any]]
end

---@param adapter mongo_occ.Host
---@return boolean
function host.suspends(adapter)
  return not adapter.suspends or adapter.suspends()
end

---The loop that is running now, of those that a program must name. They are never chosen for it:
---a coroutine may be a generator, or count on nothing else running during a call.
---@return "luv"|"cqueues"|nil
function host.running_loop()
  local luv, cqueues = package.loaded.luv, package.loaded.cqueues
  return cqueues and cqueues.running() and "cqueues"
    or luv and luv.loop_mode and luv.loop_mode() and "luv"
    or nil
end

local is_state_closing, is_exiting = false, false

---Writes a line to the log of the server that the library runs in, whatever the client's adapter.
---@param line string
function host.log(line)
  local name = not is_state_closing and detect()
  if name == "openresty" then
    local nginx = package.loaded.ngx
    nginx.log(nginx.ERR, line) -- By default nginx logs nothing less.
  elseif name == "skynet" then
    require("skynet").error(line)
  end
  if is_exiting or name ~= "openresty" and name ~= "skynet" then
    io.stderr:write(line .. "\n")
  end
end

---From now on the log's lines also go to stderr. A service's exit is often followed by
---`skynet.abort`, which drops what the logger has not yet written.
function host.begin_exit()
  is_exiting = true
end

local YIELDS_IN_PCALL = _VERSION ~= "Lua 5.1" or rawget(_G, "jit")

---`pcall` for a task that waits. Lua 5.1 cannot yield across `pcall`, so there an error passes
---through, and what the task held lapses as if its caller had been killed.
---@type fun(task: function, ...: any): boolean, ...
host.protect = YIELDS_IN_PCALL and pcall or function(task, ...)
  return true, task(...)
end

local function never()
  return false
end

---`pcall` for a task whose calls are to block.
local function run_blocking(task, ...)
  local suspends = host.suspends
  host.suspends = never
  local ok, result = pcall(task, ...)
  host.suspends = suspends
  return ok, result
end

---`pcall` for a callback whose error must never pass through. On Lua 5.1 its calls block.
---@type fun(callback: function, argument: any): boolean, any
host.pcall = YIELDS_IN_PCALL and pcall or run_blocking

---Runs a task that must be done even where the host refuses to wait. There its calls block.
---@param adapter mongo_occ.Host
---@param task function
---@return any result
function host.anywhere(adapter, task, ...)
  if pcall(host.suspends, adapter) then
    return task(...)
  end
  local ok, result = run_blocking(task, ...)
  return ok and result or error(result, 0)
end

---For a finalizer of a Lua state that is closing. Its loop and its server's log may have gone, so
---from now on calls block, and the log is stderr.
function host.close_state()
  host.suspends, is_state_closing = never, true
end

-- How long a call works before it lets its event loop run, and when it last did.
local SLICE, resumed = 0.004, 0

---Waits on an event, in spells that every host's timers can take.
---@param event mongo_occ.Event
---@param moment number
function host.wait_until(event, moment)
  event:wait(math.max(0, math.min(moment - core.now(), 60)))
  resumed = core.now()
end

---Starts a call's first slice of work.
---@return number now
function host.begin()
  resumed = core.now()
  return resumed
end

---For a loop over many documents: lets the event loop run if the slice is used up.
---@param adapter mongo_occ.Host
function host.breathe(adapter)
  if core.now() - resumed > SLICE then
    if host.suspends(adapter) then
      adapter.event():wait(0)
    end
    resumed = core.now()
  end
end

---@param adapter mongo_occ.Host
---@param seconds number
function host.sleep(adapter, seconds)
  if seconds <= 0 then
    return
  elseif not host.suspends(adapter) then
    return core.sleep(seconds)
  end
  local event, moment = adapter.event(), core.now() + seconds
  repeat
    host.wait_until(event, moment)
  until core.now() >= moment
end

return host
