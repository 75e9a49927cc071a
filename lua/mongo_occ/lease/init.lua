-- What collections and clients call. Nothing in this folder is loaded until they do.

local acquire = require("mongo_occ.lease.acquire")
local expiry = require("mongo_occ.lease.expiry")
local held = require("mongo_occ.store.held")
local host = require("mongo_occ.host")
local keeper = require("mongo_occ.lease.keeper")
local leased = require("mongo_occ.store.leased")
local report = require("mongo_occ.report")
local shutdown = require("mongo_occ.lease.shutdown")
local unsaved = require("mongo_occ.lease.unsaved")

local leases = { acquire = acquire.run, end_dead = expiry.end_dead, unsaved = unsaved.find }

---@param coll mongo_occ.Collection
---@param doc table
---@return string?
function leases.holder(coll, doc)
  local note = leased.note(coll.rules, held.record(doc, coll, "inspect").state)
  return note and note.name
end

---@param client mongo_occ.Client
function leases.maintain(client)
  keeper.of(client):maintain()
end

---@param call mongo_occ.Call
---@return true?, string?, mongo_occ.Failure
function leases.release_all(call)
  local items = shutdown.release_all(keeper.of(call.client), call)
  return report.batch({ name = "release_all" }, items, true)
end

---@param call mongo_occ.Call
---@return true?, string?, mongo_occ.Failure
function leases.close(call)
  local how = { deadline = call.deadline, opts = call.opts }
  local items = host.anywhere(call.client.host, shutdown.end_all, keeper.of(call.client), how)
  return report.batch({ name = "close" }, items, true)
end

return leases
