-- The rule `locked`: the documents of a killed process's transaction are soon free.
local locks = { LIMIT = 10 }

local function touches(call, collection, key)
  for _, candidate in ipairs(call.collection == collection and call.keys or {}) do
    if candidate == key then
      return true
    end
  end
end

-- Whether such a transaction may still have held one of the call's documents at `time`.
function locks.held_up(call, check, time)
  for _, lock in ipairs(check.locks) do
    for _, key in ipairs(lock.keys) do
      if touches(call, lock.collection, key) and time <= lock.from + locks.LIMIT then
        return true
      end
    end
  end
end

local TRANSACTIONS = { transact = true, pay = true, save_atomically = true }

-- Whether a call ended within the limit after a writer was killed in a transaction on its document.
function locks.waited_for_the_dead(call, calls)
  for _, dead in ipairs(calls) do
    local killed = not dead.outcome and TRANSACTIONS[dead.op] and dead.writer.killed
    local ended = killed and call.ended
    if ended and killed <= ended and ended <= killed + locks.LIMIT then
      for _, key in ipairs(dead.keys) do
        if touches(call, dead.collection, key) then
          return true
        end
      end
    end
  end
end

-- When the first write of a document succeeded after the kill.
local function first_success(calls, lock, key)
  local first = math.huge
  for _, call in ipairs(calls) do
    if call.outcome == "ok" and call.began >= lock.from and touches(call, lock.collection, key) then
      first = math.min(first, call.ended)
    end
  end
  return first
end

-- Returns the longest time from a kill to such a write, or nil if there was no kill.
function locks.check(check)
  local longest
  for _, lock in ipairs(check.locks) do
    for _, key in ipairs(lock.keys) do
      local seconds = first_success(check.calls, lock, key) - lock.from
      longest = math.max(longest or 0, seconds)
      if seconds > locks.LIMIT then
        local text = "%s %s was not written within %d s of the kill at %.3f"
        check:violation("locked", text, lock.collection, key, locks.LIMIT, lock.from)
      end
    end
  end
  return longest
end

return locks
