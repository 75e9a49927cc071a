-- The collection "occ_leases": a record for each holder, a request for each lease that somebody
-- waits for, and the tables that could not be saved.
-- Every time in it is the server's. docs/formats.md gives the format.

local command = require("mongo_occ.io.command")
local core = require("mongo_occ.core")
local transport = require("mongo_occ.io.transport")
local values = require("mongo_occ.values")

local records = {}

local NAME, REQUEST = "occ_leases", "request "
-- What has been expired for this many seconds belongs to nobody who will come back.
local STALE = 600
-- For this many seconds, leases that have expired in an outage wait to make their last save.
records.OUTAGE = 300
-- A holder gets this long to come back, from when a waiter finds it silent; or its `ttl`, if less.
local GRACE = 5

local function from_now(seconds)
  return { ["$add"] = { "$$NOW", math.ceil(seconds * 1000) } }
end

local function expired_by(seconds)
  return { ["$lte"] = { "$expires", from_now(seconds) } }
end

---@return integer? matched, mongo_occ.Failure?
local function change(call, db, verb, statements)
  local matched, problem =
    command.write(call, db, values.ordered(verb, NAME, verb .. "s", statements))
  if problem and problem.kind == "server" then
    problem.message = NAME .. ": " .. problem.message
  end
  return matched, problem
end

local function set(call, db, filter, fields, creates)
  local statement =
    { q = filter, u = { { ["$set"] = fields } }, upsert = creates, multi = not creates }
  return change(call, db, "update", { statement })
end

local function remove(call, db, filter)
  return change(call, db, "delete", { { q = filter, limit = 0 } })
end

---@return table[]?, mongo_occ.Failure?
local function find(call, db, query)
  local job =
    core.request("query", db, "all_seen", core.encode({ find = NAME }), core.encode(query))
  local found, state, problem = {}, transport.fetch(call, job)
  while state do
    found[#found + 1], state = core.decode(state), job:next()
  end
  return not problem and found or nil, problem
end

local function seconds_until(field)
  return { ["$divide"] = { { ["$subtract"] = { field, "$$NOW" } }, 1000 } }
end

local TIMES = {
  left = seconds_until("$expires"),
  grace = { ["$ifNull"] = { "$grace", GRACE } },
  grace_left = seconds_until("$grace_ends"),
}

---Maps the `_id` of each match to its times, in seconds. `grace_left` is nil until that has begun.
---@return table<string, { left: number, grace: number, grace_left: number? }>?, mongo_occ.Failure?
local function look(call, db, filter)
  local by_id, found, problem = {}, find(call, db, { filter = filter, projection = TIMES })
  for _, times in ipairs(found or {}) do
    times.grace_left = times.grace_left ~= values.null and times.grace_left or nil
    times.left = times.left ~= values.null and times.left or -math.huge
    by_id[times._id] = times
  end
  return found and by_id, problem
end

---@param call mongo_occ.Call
---@param db string
---@param id string
---@param ttl number
---@return integer?, mongo_occ.Failure?
function records.open(call, db, id, ttl)
  local fields = { expires = from_now(ttl), grace = math.min(ttl, GRACE) }
  return set(call, db, { _id = id }, fields, true)
end

---Ends all the leases that name a holder.
---@param call mongo_occ.Call
---@param db string
---@param id string
function records.close(call, db, id)
  remove(call, db, { _id = id })
end

---Renews the records that still exist, even expired ones: nobody has taken their leases.
---@param call mongo_occ.Call
---@param db string
---@param ids string[]
---@param ttl number
---@return table<string, any>? renewed, mongo_occ.Failure?
function records.renew(call, db, ids, ttl)
  local filter = { _id = { ["$in"] = ids } }
  local matched, problem =
    set(call, db, filter, { expires = from_now(ttl), grace_ends = "$$REMOVE" })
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

---How a holder stands whose leases still count.
---@class mongo_occ.Standing
---@field is_silent boolean It has expired, and only its grace is left.
---@field seconds number Until its leases can be taken, unless it renews them.

local GRACE_IS_OVER = {
  ["$or"] = {
    expired_by(-records.OUTAGE),
    { ["$lte"] = { { ["$ifNull"] = { "$grace_ends", from_now(1) } }, "$$NOW" } },
  },
}

---Whether a holder's leases still count. After an outage every record has expired, so they count
---until somebody who can reach the server has given the holder its grace. The record is then
---removed, so that a late renewal cannot tell its holder that all is well.
---@param call mongo_occ.Call
---@param db string
---@param id string
---@param is_waiting? boolean The grace may begin early, and end when the record expires.
---@return mongo_occ.Standing|false|nil, mongo_occ.Failure?
function records.is_alive(call, db, id, is_waiting)
  local found, problem = look(call, db, { _id = id })
  local times = found and found[id]
  if not times then
    return found and false, problem
  end
  local grace = times.left > -records.OUTAGE and (times.grace_left or times.grace) or 0
  if times.left <= 0 and grace <= 0 then
    local is_over = { ["$and"] = { expired_by(0), GRACE_IS_OVER } }
    local removed, unsure = remove(call, db, { _id = id, ["$expr"] = is_over })
    if removed == 0 then
      return records.is_alive(call, db, id) -- It has been renewed, or removed, meanwhile.
    end
    return removed and false, unsure
  end
  local lead = is_waiting and times.grace or 0
  if not times.grace_left and times.left <= lead then
    local filter = { _id = id, grace_ends = { ["$exists"] = false }, ["$expr"] = expired_by(lead) }
    problem = select(2, set(call, db, filter, { grace_ends = from_now(times.grace) }))
  end
  return not problem and { is_silent = times.left <= 0, seconds = math.max(times.left, grace) }
    or nil,
    problem
end

---@param call mongo_occ.Call
---@param db string
---@param note mongo_occ.LeaseNote
---@param seconds number How long the request stands, unless it is made again.
---@return integer?, mongo_occ.Failure?
function records.request(call, db, note, seconds)
  local id = ("%s%s %s"):format(REQUEST, note.holder, note.id)
  return set(call, db, { _id = id }, { expires = from_now(seconds) }, true)
end

---The standing requests to all holders whose `_id` starts with `group`, each as "<holder> <lease>".
---@param call mongo_occ.Call
---@param db string
---@param group string
---@return string[]
function records.requests(call, db, group)
  local range, list = { ["$gt"] = REQUEST .. group, ["$lt"] = REQUEST .. group .. "~" }, {}
  for id, times in pairs(look(call, db, { _id = range }) or {}) do
    list[#list + 1] = times.left > 0 and id:sub(#REQUEST + 1) or nil
  end
  return list
end

---@param call mongo_occ.Call
---@param db string
---@param copies mongo_occ.Unsaved[]
---@param seconds number
---@return integer?, mongo_occ.Failure?
function records.keep(call, db, copies, seconds)
  local statements = {}
  for i, copy in ipairs(copies) do
    local fields = { at = "$$NOW", expires = from_now(seconds) }
    for name, value in pairs(copy.fields) do
      fields[name] = { ["$literal"] = value }
    end
    statements[i] = { q = { _id = copy.id }, u = { { ["$set"] = fields } }, upsert = true }
  end
  return change(call, db, "update", statements)
end

---A collection's kept tables whose `_id` starts with `prefix`, newest first.
---@param call mongo_occ.Call
---@param db string
---@param collection string
---@param prefix string
---@return table[]?, mongo_occ.Failure?
function records.kept(call, db, collection, prefix)
  local filter = {
    _id = { ["$gt"] = prefix, ["$lt"] = prefix .. "~" },
    collection = collection,
    ["$expr"] = { ["$not"] = { expired_by(0) } },
  }
  return find(call, db, { filter = filter, sort = { at = -1 } })
end

---@param call mongo_occ.Call
---@param db string
function records.sweep(call, db)
  remove(call, db, { ["$expr"] = expired_by(-STALE) })
end

return records
