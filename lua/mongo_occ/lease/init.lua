-- What collections and clients call. Nothing in this folder is loaded until they do.

local acquire = require("mongo_occ.lease.acquire")
local fence = require("mongo_occ.lease.fence")
local held = require("mongo_occ.store.held")
local keeper = require("mongo_occ.lease.keeper")
local orphan = require("mongo_occ.lease.orphan")
local report = require("mongo_occ.report")
local saves = require("mongo_occ.lease.saves")
local state = require("mongo_occ.lease.state")

local leases = { acquire = acquire.run }

---@param coll mongo_occ.Collection
---@param doc table
---@return string?
function leases.holder(coll, doc)
  local note = fence.of(coll.rules, held.record(doc, coll, "inspect").state)
  return note and note.name
end

---@param client mongo_occ.Client
function leases.maintain(client)
  keeper.of(client):maintain()
end

---@param call mongo_occ.Call
---@return true?, string?, mongo_occ.Failure?
function leases.release_all(call)
  local live, orphans = {}, {}
  for holder in pairs(keeper.of(call.client).holders) do
    for _, one in pairs(holder.leases) do
      local list = state.saves(one) and live or orphans
      list[#list + 1] = not orphan.is_in_flight(one) and one or nil
    end
  end
  local items = saves.run(live, {
    releases = true,
    is_automatic = true,
    opts = { timeout = call.timeout },
    deadline = call.deadline,
  })
  local done, message, problem = report.batch({ name = "release_all" }, items, true)
  for _, one in ipairs(done and orphans or {}) do
    orphan.clear(one, call.deadline)
  end
  return done, message, problem
end

return leases
