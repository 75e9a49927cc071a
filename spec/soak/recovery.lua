-- The rule `stuck`: once the cluster has healed, writes are answered within five seconds.
local locks = require "spec.soak.locks"

local recovery = {}

local LIMIT = 5
-- A blocking writer may still be inside a call from the outage. Its next ones get this long.
local AFTER_OLD_CALL = 2
-- A writer that only saves tables can lose every race for seconds, and is not stuck.
local ANSWERED = { ok = true, conflict = true }
local NO_SERVER = { unavailable = true, overloaded = true }

-- The times between outages that are long enough to judge.
local function calm_periods(check)
  local periods = {}
  for i, outage in ipairs(check.outages) do
    local following = check.outages[i + 1]
    local to = math.min(following and following.from or math.huge, check.stopped)
    periods[#periods + 1] = to - outage.to >= LIMIT and { from = outage.to, to = to } or nil
  end
  return periods
end

-- The calls that each process began in `period`. Those of one process are in order.
local function by_process(calls, period)
  local processes = {}
  for _, call in ipairs(calls) do
    if call.began >= period.from and call.began < period.to and not call.writer.is_guest then
      processes[call.journal] = processes[call.journal] or {}
      table.insert(processes[call.journal], call)
    end
  end
  return processes
end

-- Returns the time from the heal to its first answer, or 0 if it started or ended meanwhile.
local function check_process(check, calls, period)
  local first, answered = calls[1], math.huge
  for _, call in ipairs(calls) do
    if ANSWERED[call.outcome] and call.op ~= "get" then
      answered = math.min(answered, call.ended)
    elseif NO_SERVER[call.outcome] and call.began >= period.from + LIMIT then
      if call.ended < period.to and call.deadline - call.began >= LIMIT then
        check:blame("stuck", call, "began %.1f s after the heal", call.began - period.from)
      end
    end
  end
  local limit = math.max(period.from + LIMIT, first.began + AFTER_OLD_CALL)
  local watched_until = math.min(period.to, first.writer.killed or math.huge)
  for _, call in ipairs(answered > limit and calls or {}) do
    local spans_limit = call.began <= limit and (call.ended or 0) > limit
    if spans_limit and locks.waited_for_the_dead(call, check.calls) then
      limit = call.ended
    end
  end
  if math.min(answered, watched_until) > limit then
    check:blame("stuck", first, "its process had no write answered for %.1f s", limit - period.from)
  end
  return answered <= watched_until and first.number > 1 and answered - period.from or 0
end

-- Returns how many heals were judged, and the longest time from one to a first answered write.
function recovery.check(check)
  local periods, slowest = calm_periods(check), 0
  for _, period in ipairs(periods) do
    for _, calls in pairs(by_process(check.calls, period)) do
      slowest = math.max(slowest, check_process(check, calls, period))
    end
  end
  return { heals = #periods, slowest = slowest }
end

return recovery
