-- A lease as the owner of its table (see `store/owner.lua`).

local Nobody = require("mongo_occ.store.owner").Nobody
local callbacks = require("mongo_occ.lease.callbacks")
local changes = require("mongo_occ.lease.changes")
local exit = require("mongo_occ.lease.exit")
local merge = require("mongo_occ.store.merge")
local trade = require("mongo_occ.lease.trade")

---@class mongo_occ.LeaseOwner: mongo_occ.Owner
---@field fence mongo_occ.Fence It outlasts the lease, so that the table is refused ever after.
---@field lease? mongo_occ.Lease Until it ends: LuaJIT would never collect the two.
---@field trade? mongo_occ.TradeEdits While the table's open write is a trade.
---@field saves_first? number Until then, trades stand back for a save that has waited.
local Owner = setmetatable({}, Nobody)
Owner.__index = Owner

local owner = {}

---@param lease mongo_occ.Lease
---@return mongo_occ.LeaseOwner
function owner.new(lease)
  return setmetatable({ fence = lease.fence, lease = lease }, Owner)
end

function Owner:holds(state)
  return self.fence:holds(state)
end

function Owner:refusal(stored)
  return stored and self.fence:refuse(stored)
    or not stored and self.fence:lose("has gone with its document")
    or nil
end

function Owner:before_save(is_last)
  if self.lease and not self.fence.lost then
    callbacks.on_save(self.lease, is_last)
  end
end

function Owner:write(coll, before, after, is_last)
  local job, stored = self.fence:save(coll.rules, before, after, is_last)
  exit.rearm()
  return job, stored
end

function Owner:merge(coll, doc, base, stored, how)
  return merge.into(coll, doc, base, stored, how, self.fence.rules:unseen_updates(base, stored))
end

function Owner:needs_write(state)
  return (self.fence.rules:log_fullness(state) or 0) > 0
end

function Owner:after_merge(paths)
  if self.lease then
    callbacks.run(self.lease, "on_change", paths)
  end
end

function Owner:entry(call, doc)
  return trade.new(call, self, doc)
end

function Owner:after_write(coll, doc, has_landed)
  local edits = self.trade
  self.trade, self.saves_first = nil, edits and trade.turn_of_save(self.lease)
  if edits and not has_landed then
    trade.take_back(self, coll, doc, edits)
  elseif has_landed and self.lease then
    changes.listen(self.lease)
  end
end

return owner
