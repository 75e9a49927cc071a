-- The one timer that an nginx worker runs for the library. Its light threads read the inbox and run
-- the spawned tasks. It ends once it is idle, since it would keep an old worker through a reload.

local core = require("mongo_occ.core")
local semaphore = require("ngx.semaphore")

local timer = {}

-- It stays for this long without work, so that steady load never starts it again.
local LINGER = 0.5
-- nginx can refuse a timer, or accept it and then drop it. It is asked again after this long.
local RETRY = 0.25
-- Meanwhile the callers look for their replies themselves, this often.
local POLL = 0.004
-- Otherwise they look this often, which shows the timer that they have not been killed.
local RECHECK = 1
-- In milliseconds. nginx logs an error for each read that times out.
local NEVER = 2 ^ 31 - 1

local NO_SOCKET = "mongo_occ: calls poll for their replies and are not combined until this worker "
  .. "can make a socket; `env TMPDIR=...;` in nginx.conf says where. The cause: "

local inbox ---@type mongo_occ.Inbox
local asked ---@type number? When a timer was asked for, until it reads the inbox.
local shift ---@type table? The running timer's state.
local used = 0 -- When a caller last needed it.
local tasks = {}
local complained = false -- Whether the log already says that there is no socket.

local function connect()
  local socket = ngx.socket.tcp()
  assert(socket:connect("unix:" .. inbox:listen()))
  inbox:accept()
  socket:settimeout(NEVER)
  return socket
end

local function read(self, socket)
  repeat
    inbox:dispatch(true)
  until not socket:receiveany(64)
  self.reading = false
end

---Runners are used again, since nginx frees a light thread's memory only with its timer.
local function run_tasks(self)
  while shift == self do
    local task = table.remove(tasks, 1)
    if task then
      self.busy = self.busy + 1
      if self.busy == self.runners then
        self.runners = self.runners + 1
        ngx.thread.spawn(run_tasks, self)
      end
      local ok, problem = xpcall(task, debug.traceback)
      if not ok then
        ngx.log(ngx.ERR, "mongo_occ: ", tostring(problem))
      end
      self.busy = self.busy - 1
    else
      self.work:wait(60)
    end
  end
end

local function is_needed(self)
  local patience = inbox:is_awaited() and RECHECK + LINGER or LINGER
  return self.reading and (self.busy > 0 or tasks[1] or core.now() < used + patience)
end

local function serve(socket)
  local self = { reading = true, busy = 0, runners = 1, work = assert(semaphore.new()) }
  shift, asked = self, nil
  local reader = ngx.thread.spawn(read, self, socket)
  ngx.thread.spawn(run_tasks, self)
  repeat
    ngx.sleep(LINGER / 2)
    if ngx.worker.exiting() then
      inbox:wake_all() -- Those who wait for a change would hold the reload up.
    end
  until not is_needed(self)
  shift, tasks = nil, {}
  self.work:post(self.runners)
  ngx.thread.kill(reader)
  socket:close()
end

---It runs in a worker that is exiting too, for the requests which that worker has yet to finish.
local function run()
  if shift then
    return
  end
  local connected, socket = pcall(connect)
  if connected then
    complained = false
    serve(socket)
  elseif not complained then
    complained = true
    ngx.log(ngx.ERR, NO_SOCKET, socket)
  end
end

local function start()
  if not asked or used > asked + RETRY then
    -- Tasks that waited this long have been given up by those who spawned them.
    tasks = asked and {} or tasks
    asked = used
    ngx.timer.at(0, run)
  end
end

---@param watched mongo_occ.Inbox
function timer.watch(watched)
  inbox, used = watched, core.now()
  if not shift then
    start()
    inbox:dispatch(true)
  end
end

---@param task fun()
function timer.spawn(task)
  used = core.now()
  if shift then
    shift.work:post(1)
  elseif inbox then
    start()
  end
  tasks[#tasks + 1] = task
end

---How long a caller may sleep before it must look for itself.
---@return number
function timer.longest_wait()
  return asked and POLL or RECHECK
end

return timer
