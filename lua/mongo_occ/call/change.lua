-- A caller's operators or pipeline, and the write that applies them to a known state.

local check = require("mongo_occ.check")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local held = require("mongo_occ.store.held")
local leased = require("mongo_occ.store.leased")
local retry = require("mongo_occ.call.retry")
local step = require("mongo_occ.store.step")
local transport = require("mongo_occ.io.transport")
local write = require("mongo_occ.store.write")

---What `coll.rules:update` makes a write from.
---@class mongo_occ.Change
---@field coll mongo_occ.Collection
---@field change string The operators, or the pipeline.
---@field is_pipeline boolean
---@field previews boolean Only a whole document gets a timestamp, so its pipeline runs as a read.
---@field array_filters? string
---@field key? string
---@field filter? string In place of a key.
---@field options? string Those that go with the filter.
---@field needs_free? boolean It passes over a document that has a holder.
---@field is_sorted? boolean
---@field follows? boolean An earlier member of its transaction writes its document.
---@field returning? "before"|"after"
---@field once_entry? string
---@field seen? mongo_occ.State The last that was read. It shows the lease and the `once` keys.

local change = {}

-- A miss is the library's own affair here, so only the deadline limits the attempts.
local UNLIMITED = { attempts = false, backoff = false, on_retry = false }

---A change that has no key or filter yet.
---@param coll mongo_occ.Collection
---@param update any
---@param array_filters? table[]
---@return mongo_occ.Change, mongo_occ.Failure?
function change.new(coll, update, array_filters)
  check.argument(update, "table", "the update")
  local is_pipeline = update[1] ~= nil
  local self = {
    coll = coll,
    is_pipeline = is_pipeline,
    previews = is_pipeline and coll.version_type == "timestamp",
  }
  if is_pipeline and array_filters then
    return self,
      failure.new("invalid", "array_filters goes with operators; in a pipeline, use $map")
  end
  local wrapped = is_pipeline and { pipeline = check.list(update, "a pipeline") }
  local bytes, message =
    core.encode_query(wrapped or update, coll.layout, wrapped and "update_stages" or "update")
  self.change = bytes
  if bytes and array_filters then
    self.array_filters, message = core.encode_query({ arrayFilters = array_filters })
  end
  if self.array_filters then
    self.array_filters, message =
      core.convert(self.array_filters, coll.layout, "array_filters", bytes)
  end
  return self, message and failure.new("invalid", message)
end

---Decides whether a change that has its key or filter depends on what is stored. Only one that does
---not can be passed on to a holder's table.
---@param self mongo_occ.Change
---@param while_leased? boolean
function change.weigh(self, while_leased)
  local rules = self.coll.rules
  self.needs_free = not while_leased
    and (not rules:can_replay(self) or rules:tests_own_change(self))
end

---A copy with another filter.
---@param self mongo_occ.Change
---@param filter string
---@param options? string In place of its own.
---@return mongo_occ.Change
function change.with_filter(self, filter, options)
  return setmetatable({ filter = filter, options = options }, { __index = self })
end

---Calls `attempt` until it does not miss. Misses are neither counted nor told to `on_retry`.
---@param call mongo_occ.Call
---@param task mongo_occ.Task
---@param attempt fun(): mongo_occ.Failure?
---@return mongo_occ.Failure?
function change.retry(call, task, attempt)
  local refusal
  retry.run(call, function()
    if retry.note(call, task, attempt()) then
      refusal = task.problem.refusal
      task.problem = failure.copy(task.problem)
      task.problem.kind = "conflict"
      return { task }
    end
  end, nil, UNLIMITED)
  return refusal and task.problem and task.problem.kind == "exhausted" and refusal or task.problem
end

---Whether the log of a state's lease has room for the change. Nil if the change goes in no log.
---@param self mongo_occ.Change
---@param state? mongo_occ.State|false
---@return boolean?
function change.fits_log(self, state)
  local rules = self.coll.rules
  local fullness = state and rules:log_fullness(state)
  if fullness and rules:can_replay(self) then
    return fullness < 1
  end
end

---Whether a state's lease keeps the change from it, for as long as the holder is alive.
---@param self mongo_occ.Change
---@param stored mongo_occ.State|false|nil
---@return boolean
function change.is_blocked(self, stored)
  return self.needs_free and leased.note(self.coll.rules, stored) ~= nil
    or change.fits_log(self, stored) == false
end

---Ends a lease that blocks the change, if its holder is dead. Read the document again then.
---@param call mongo_occ.Call
---@param self mongo_occ.Change
---@param stored mongo_occ.State|false|nil
---@return any has_ended, mongo_occ.Failure?
function change.clear_way(call, self, stored)
  if change.is_blocked(self, stored) then
    return leased.end_dead(call, { self }, { stored })
  end
end

---The write that applies the change to a known state. A full log counts as a miss.
---@param call mongo_occ.Call
---@param self mongo_occ.Change
---@param stored mongo_occ.State|false False to create the document.
---@param create? string The content to start from then.
---@return mongo_occ.Write?, mongo_occ.Failure?
function change.write(call, self, stored, create)
  ---@type mongo_occ.Collection, any, any, any
  local coll, state, made, message = self.coll, stored, nil, nil
  if not stored then
    state, message = coll.rules:first(create)
  elseif self.needs_free and leased.note(coll.rules, stored) then
    return nil, leased.refusal(self, stored)
  elseif change.fits_log(self, stored) == false then
    return nil, leased.wait_for_room(call, coll, stored)
  end
  if state and not self.previews then
    return write.new(coll.rules:update(self, stored and "at" or "new", state))
  elseif state then
    made, message = coll.rules:preview(self, state)
  end
  if not made then
    return failure.invalid(message)
  end
  local content, problem = transport.fetch(call, core.request("query", coll.db, nil, made))
  if not content then
    return nil, problem
  end
  local how = stored and "overwrites" or "recreates"
  made, message = coll.rules:edit(coll.layout, state, content, how, self.once_entry)
  if made == nil then
    return failure.invalid(message)
  end
  return step.write(coll, stored, { state = made or state })
end

---The document to return for a write that has landed.
---@param self mongo_occ.Change
---@param made mongo_occ.Write
---@param stored? mongo_occ.State|false What it was made from.
---@param create? string
---@return table?, mongo_occ.Failure?
function change.deliver(self, made, stored, create)
  if self.returning == "before" and stored == false then
    return held.open(self.coll, create --[[@as any]], "unstored")
  elseif not (self.previews or made.returned) then
    return nil, failure.new("unknown", "the write landed, but its reply and document were lost")
  end
  local state = self.previews and self.returning == "before" and stored or made.state
  return held.open(self.coll, state --[[@as mongo_occ.State]])
end

return change
