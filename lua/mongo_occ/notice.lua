-- What an operator should know. It goes to the client's `on_notice`, or else to the host's log.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")

---@alias mongo_occ.NoticeKind
---| "ignored_option" # An option of the URI has no effect.
---| "blocked_loop" # A call has blocked an event loop, since `host` does not name it.
---| "primary_lost" # A call has looked for the primary, and there is none now.
---| "primary_changed" # Another server is the primary, or the lost one is back.
---| "majority_lost" # The primary's writes reach no majority, so reads are old.
---| "stuck_threads" # Threads wait for replies that their calls have given up on.
---| "transaction_ended" # A transaction that a dead process had left open was ended.
---| "callback_error" # One of the program's callbacks raised an error.
---| "lease_not_saved" # A lease has edits that were not saved.

---@class mongo_occ.Notice
---@field kind mongo_occ.NoticeKind
---@field message string

local notice = {}

local Notice = {
  __name = "mongo_occ.notice",
  __tostring = function(self)
    return self.message
  end,
}

-- For how many seconds the process logs no equal message. The kinds that are not here come from a
-- pool, which gives each to the log once.
local QUIET = {
  ignored_option = math.huge,
  blocked_loop = math.huge,
  callback_error = 60,
  lease_not_saved = 60,
}

-- The coroutines that have entered `on_call` or `on_notice`, and not returned.
local inside = setmetatable({}, { __mode = "k" })

local function caller()
  return coroutine.running() or "main"
end

local function log(kind, message)
  local quiet = QUIET[kind]
  if not quiet or core.board_put("notice " .. message, core.now() + quiet, true) then
    host.log("mongo_occ: " .. message)
  end
end

---Whether the caller is `on_call` or `on_notice`. Its own calls must not call it again.
---@return boolean
function notice.is_in_callback()
  -- nginx reuses the coroutine of a request that ended in a callback, so `inside` can be stale.
  local level, frame = 1, inside[caller()] and debug.getinfo(1, "f")
  while frame and frame.func ~= notice.run_callback do
    level = level + 1
    frame = debug.getinfo(level, "f")
  end
  return frame ~= nil
end

---Runs `on_call` or `on_notice`, and never raises.
---@param name string
---@param callback function
---@param argument table
---@return string? message What it raised, in words.
function notice.run_callback(name, callback, argument)
  local thread = caller()
  inside[thread] = true
  local ok, problem = host.pcall(callback, argument)
  inside[thread] = nil
  if not ok then
    return failure.describe_raised(name, problem)
  end
end

---@param client mongo_occ.Client
---@param kind mongo_occ.NoticeKind
---@param message string
function notice.tell(client, kind, message)
  if not client.on_notice or notice.is_in_callback() then
    return log(kind, message)
  end
  local told = setmetatable({ kind = kind, message = message }, Notice)
  local raised = notice.run_callback("on_notice", client.on_notice, told)
  if raised then
    log(kind, message)
    log("callback_error", raised)
  end
end

---Passes on what the client's pool has noticed. Where the host allows, that happens in a task of
---its own, so that a slow `on_notice` holds up no call and no renewal of a lease.
---@param client mongo_occ.Client
function notice.collect(client)
  local function tell_all()
    client.noticed = core.notice_count()
    for kind, message in client.pool.take_notice, client.pool do
      notice.tell(client, kind, message)
    end
  end
  if notice.is_in_callback() then
    return
  elseif client.on_notice and client.host.spawn and host.suspends(client.host) then
    return client.host.spawn(tell_all)
  end
  tell_all()
end

return notice
