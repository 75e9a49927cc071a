-- OpenResty, and nginx with its Lua module. A caller waits on a semaphore.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local semaphore = require("ngx.semaphore")
local timer = require("mongo_occ.host.openresty_timer")

local adapter = { watch = timer.watch, spawn = timer.spawn, is_exiting = ngx.worker.exiting }

-- Any other phase suspends, so those that nginx's Lua module gains need no entry here.
local CANNOT_YIELD = {
  set = true,
  header_filter = true,
  body_filter = true,
  log = true,
  balancer = true,
  ssl_session_store = true,
  exit_worker = true,
}
-- These serve nobody yet, so blocking holds nobody up.
local BLOCKS = { init = true, init_worker = true }

function adapter.suspends()
  local phase = ngx.get_phase()
  if BLOCKS[phase] then
    return false
  elseif CANNOT_YIELD[phase] then
    check.misuse("cannot wait in nginx's %s phase; make the call from ngx.timer.at", phase)
  elseif not core.can_yield() then
    check.misuse(
      "cannot wait inside require or a callback from C; move the call into a handler or init_by_lua"
    )
  end
  return true
end

---A timer of its own, which keeps an old worker until its leases are released.
function adapter.background(task)
  if ngx.get_phase() ~= "init" then
    ngx.timer.at(0, task)
  end
end

local Event = {}
Event.__index = Event

function Event:wait(seconds)
  -- nginx counts whole milliseconds, and a wait of none would not yield.
  self.semaphore:wait(math.max(0.001, math.min(seconds, timer.longest_wait())))
end

function Event:wake()
  if self.semaphore:count() < 0 then
    self.semaphore:post(1)
  end
end

function adapter.event()
  return setmetatable({ semaphore = assert(semaphore.new()) }, Event)
end

return adapter
