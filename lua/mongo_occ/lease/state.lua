-- The states of a lease, and the one function that changes them.

local callbacks = require("mongo_occ.lease.callbacks")
local changes = require("mongo_occ.lease.changes")
local core = require("mongo_occ.core")

---@alias mongo_occ.LeaseState
---| "acquiring" # Its first write is sent, and `acquire` has not seen it land.
---| "held" # The program has it, and the keeper saves it in the background.
---| "leaving" # The keeper is to release it, and has yet to call `on_end`.
---| "last_save" # `on_end` has been called, and the keeper tries to release it.
---| "unsaveable" # It saves nothing more. The keeper keeps its table, and has yet to call `on_end`.
---| "orphaned" # It saves nothing more, and the keeper tries to take its note out of the document.
---| "ended" # The keeper has forgotten it.

local state = {}

local NEXT = {
  acquiring = { held = true, orphaned = true, ended = true },
  held = { leaving = true, unsaveable = true, orphaned = true, ended = true },
  leaving = { last_save = true, unsaveable = true, orphaned = true, ended = true },
  last_save = { orphaned = true, ended = true },
  unsaveable = { orphaned = true, ended = true },
  orphaned = { ended = true },
  ended = {},
}

-- The program is told of the end when a lease leaves these.
local IN_PLAY = { held = true, leaving = true, unsaveable = true }

---Whether the keeper is to release it.
---@param lease mongo_occ.Lease
---@return boolean
function state.is_leaving(lease)
  return lease.state == "leaving" or lease.state == "last_save"
end

---Whether the keeper is to save it, now or later.
---@param lease mongo_occ.Lease
---@return boolean
function state.saves(lease)
  return lease.state == "held" or state.is_leaving(lease)
end

---Takes a lease to its next state. That may call `on_end`, which may wait.
---@param lease mongo_occ.Lease
---@param to mongo_occ.LeaseState
---@param why? string What `on_end` is to hear.
function state.change(lease, to, why)
  local from, holder = lease.state, lease.holder
  if not NEXT[from][to] then
    error(("a lease cannot go from %s to %s"):format(from, to))
  end
  local saved = state.saves(lease)
  lease.state, lease.why = to, why or lease.why
  if saved ~= state.saves(lease) then
    core.count_leases(saved and -1 or 1)
  end
  if to == "held" then
    changes.listen(lease)
  elseif from == "held" then
    lease.waiter:stop()
  end
  if to == "leaving" or to == "unsaveable" or to == "orphaned" then
    -- The keeper tries for as long as the lease would take to expire.
    lease.give_up = core.now() + holder.ttl
    -- A hand-over does not wait for a slow save.
    lease.busy_until = to == "leaving" and 0 or lease.busy_until
    if holder.dozes or to == "unsaveable" then
      holder.keeper:wake()
    end
  elseif to == "ended" then
    holder:remove(lease)
    lease.owner.lease = nil
  end
  if IN_PLAY[from] and not IN_PLAY[to] then
    callbacks.run(lease, "on_end", lease.why)
  end
end

---The same for a step that another coroutine may have overtaken: it is then left out.
---@param lease mongo_occ.Lease
---@param to mongo_occ.LeaseState
---@param why? string
function state.advance(lease, to, why)
  if NEXT[lease.state][to] then
    state.change(lease, to, why)
  end
end

return state
