-- The collection "occ_leases": a record for each holder, and a request for each lease that somebody
-- waits for. Every time in it is the server's. docs/formats.md gives the format.

local command = require("mongo_occ.io.command")
local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local transport = require("mongo_occ.io.transport")
local server_text = require("mongo_occ.io.server_text")
local values = require("mongo_occ.values")

local records = {}

local NAME, REQUEST = "occ_leases", "request "
-- What has been expired for this many seconds belongs to nobody who will come back.
local STALE = 600

local function from_now(seconds)
  return { ["$add"] = { "$$NOW", math.ceil(seconds * 1000) } }
end

local function expired_by(seconds)
  return { ["$lte"] = { "$expires", from_now(seconds) } }
end

---@return integer? matched, mongo_occ.Failure?
local function change(call, db, verb, statement)
  local reply, problem =
    command.run(call, db, values.ordered(verb, NAME, verb .. "s", { statement }), "write")
  local refusal = reply and (reply.writeErrors and reply.writeErrors[1] or reply.writeConcernError)
  if refusal then
    problem = failure.new("server", NAME .. ": " .. server_text.cause(refusal.code, refusal.errmsg))
    problem.code, problem.detail = refusal.code, refusal.errmsg
  end
  return reply and not problem and reply.n or nil, problem
end

local function prolong(call, db, filter, seconds, creates)
  local update = { { ["$set"] = { expires = from_now(seconds) } } }
  return change(
    call,
    db,
    "update",
    { q = filter, u = update, upsert = creates, multi = not creates }
  )
end

local function remove(call, db, filter)
  return change(call, db, "delete", { q = filter, limit = 0 })
end

---Maps the `_id` of each match to whether it has yet to expire.
---@return table<string, boolean>?, mongo_occ.Failure?
local function look(call, db, filter)
  local query = { filter = filter, projection = { expired = expired_by(0) } }
  local job =
    core.request("query", db, "all_seen", core.encode({ find = NAME }), core.encode(query))
  local found, state, problem = {}, transport.fetch(call, job)
  while state do
    local record = core.decode(state)
    found[record._id], state = not record.expired, job:next()
  end
  return not problem and found or nil, problem
end

---@param call mongo_occ.Call
---@param db string
---@param id string
---@param ttl number
---@return integer?, mongo_occ.Failure?
function records.open(call, db, id, ttl)
  return prolong(call, db, { _id = id }, ttl, true)
end

---Renews the records that still exist, even expired ones: nobody has taken their leases.
---@param call mongo_occ.Call
---@param db string
---@param ids string[]
---@param ttl number
---@return table<string, any>? renewed, mongo_occ.Failure?
function records.renew(call, db, ids, ttl)
  local filter = { _id = { ["$in"] = ids } }
  local matched, problem = prolong(call, db, filter, ttl, false)
  if not matched then
    return nil, problem
  elseif matched < #ids then
    return look(call, db, filter)
  end
  local renewed = {}
  for _, id in ipairs(ids) do
    renewed[id] = true
  end
  return renewed
end

---Whether a holder's leases still count. An expired record is removed first, so that a late
---renewal cannot tell its holder that all is well.
---@param call mongo_occ.Call
---@param db string
---@param id string
---@return boolean?, mongo_occ.Failure?
function records.is_alive(call, db, id)
  local found, problem = look(call, db, { _id = id })
  if not found or found[id] ~= false then
    return found and found[id] == true, problem
  end
  local removed, unsure = remove(call, db, { _id = id, ["$expr"] = expired_by(0) })
  if not removed then
    return nil, unsure
  end
  return removed == 0 and records.is_alive(call, db, id) ~= false
end

---@param call mongo_occ.Call
---@param db string
---@param note mongo_occ.LeaseNote
---@param seconds number How long the request stands, unless it is made again.
---@return integer?, mongo_occ.Failure?
function records.request(call, db, note, seconds)
  return prolong(
    call,
    db,
    { _id = ("%s%s %s"):format(REQUEST, note.holder, note.id) },
    seconds,
    true
  )
end

---The standing requests to all holders whose `_id` starts with `group`, each as "<holder> <lease>".
---@param call mongo_occ.Call
---@param db string
---@param group string
---@return string[]
function records.requests(call, db, group)
  local range, list = { ["$gt"] = REQUEST .. group, ["$lt"] = REQUEST .. group .. "~" }, {}
  for id, stands in pairs(look(call, db, { _id = range }) or {}) do
    list[#list + 1] = stands and id:sub(#REQUEST + 1) or nil
  end
  return list
end

---@param call mongo_occ.Call
---@param db string
function records.sweep(call, db)
  remove(call, db, { ["$expr"] = expired_by(-STALE) })
end

return records
