-- Reads documents by key. `false` stands for a missing one.

local budget = require("mongo_occ.store.budget")
local host = require("mongo_occ.host")
local transport = require("mongo_occ.io.transport")

---What a read needs to know of a task.
---@class mongo_occ.Target
---@field coll mongo_occ.Collection
---@field key string|mongo_occ.State The BSON of its key's fields, or a state that has its `_id`.
---@field options? string The BSON of its read's options, where they are not the usual ones.

local read = {}

---@param call mongo_occ.Call
---@param target mongo_occ.Target
---@param freshness? mongo_occ.Freshness In place of the call's.
---@return mongo_occ.State|false|nil, mongo_occ.Failure?
function read.one(call, target, freshness)
  local job = target.coll.rules:read(target.key, freshness or call.freshness, false, target.options)
  return transport.fetch(call, job)
end

---@class mongo_occ.Reading
---@field targets mongo_occ.Target[]
---@field freshness? mongo_occ.Freshness
---@field versions_only? boolean
---@field states (mongo_occ.State|false)[]
---@field sizes integer[] Of the documents that were too large for their share of the budget.
---@field spent integer
---@field culprit? mongo_occ.Target

---Reads the targets at `places`. Replies come faster than they are taken, so each document gets a
---share of what is left of the budget. Those that need more are read again, once the sum is known.
---A key that is a state is exempt: the program holds that document already.
---@param call mongo_occ.Call
---@param self mongo_occ.Reading
---@param places integer[]
---@return mongo_occ.Failure?
local function read_places(call, self, places)
  local share, jobs, large, problem = math.floor((budget.BYTES - self.spent) / #places), {}, {}, nil
  for i, place in ipairs(places) do
    local target = self.targets[place]
    local most = type(target.key) == "string" and (self.sizes[place] or 1) + share or nil
    jobs[i] =
      target.coll.rules:read(target.key, self.freshness, self.versions_only, target.options, most)
    host.breathe(call.client.host)
  end
  transport.run_all(call, jobs, function(i, accepted)
    local place = places[i]
    local state, unread, size = transport.result(call, jobs[i], accepted)
    self.culprit = unread and unread.kind == "invalid" and self.targets[place] or nil
    if not unread and type(self.targets[place].key) == "string" then
      self.spent = self.spent + (state and #state or size) - (self.sizes[place] or 0)
      if size > 0 then
        large[#large + 1], self.sizes[place] = place, size
      end
    end
    self.states[place], problem = state or false, unread or budget.check(self.spent)
    return problem
  end)
  return problem or large[1] and read_places(call, self, large)
end

---@param call mongo_occ.Call
---@param targets mongo_occ.Target[]
---@param freshness? mongo_occ.Freshness In place of the call's.
---@param versions_only? boolean The states may hold just `_id` and the version.
---@return (mongo_occ.State|false)[]? states
---@return mongo_occ.Failure? problem
---@return any culprit The target whose key the problem is about, if it is about one.
function read.many(call, targets, freshness, versions_only)
  local places, states = {}, {}
  for i = 1, #targets do
    places[i] = i
  end
  local reading = {
    targets = targets,
    freshness = freshness or call.freshness,
    versions_only = versions_only,
    states = states,
    sizes = {},
    spent = 0,
  }
  local problem = read_places(call, reading, places)
  return not problem and states or nil, problem, reading.culprit
end

---Whether what a read found would pass the guard of a write from `state`.
---@param coll mongo_occ.Collection
---@param state mongo_occ.State|false
---@param stored mongo_occ.State|false
---@return boolean
function read.confirms(coll, state, stored)
  if state and stored then
    return coll.rules:is_current(state, stored)
  end
  return state == stored
end

return read
