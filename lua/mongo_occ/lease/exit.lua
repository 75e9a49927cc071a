-- Ends the leases that a program still has when it exits through its host, or its Lua state closes.

local core = require("mongo_occ.core")
local failure = require("mongo_occ.failure")
local host = require("mongo_occ.host")
local lasting = require("mongo_occ.lasting")
local shutdown = require("mongo_occ.lease.shutdown")

local exit = {}

local now = core.now

-- For this many seconds after one Lua state has waited in vain, the others that close do not wait.
local UNANSWERED = 1

-- The sentinel is collected only with the state, and so is a client that has leases.
local watched = lasting("exit", { keepers = {}, hosts = {} })

local function end_keepers(finish)
  local keepers, began = {}, now()
  for keeper in pairs(watched.keepers) do
    -- The child of a fork leaves its parent's leases alone.
    keepers[#keepers + 1] = keeper.fork_count == core.fork_count() and keeper or nil
  end
  for _, keeper in ipairs(keepers) do
    local deadline = began + keeper.client.defaults.timeout
    local ok, problem = host.protect(finish, keeper, { deadline = deadline })
    if not ok then
      host.log("mongo_occ: " .. failure.describe_raised("the last save of the leases", problem))
    end
  end
end

---`skynet.abort` closes its states one after another, and an outage must hold it up only once.
local function end_with_state(keeper, how)
  local unanswered = "unanswered " .. keeper.client.hosts
  how.deadline = core.board_get(unanswered) > 0 and 0 or how.deadline
  keeper.running = nil -- Its loop has gone.
  local is_answered = how.deadline > 0
  for _, item in ipairs(shutdown.end_all(keeper, how)) do
    local kind = item.problem and item.problem.kind
    is_answered = is_answered and kind ~= "unavailable" and kind ~= "unknown"
  end
  if not is_answered then
    core.board_put(unanswered, now() + UNANSWERED)
  end
end

local function finalize(sentinel)
  if rawequal(sentinel, watched.sentinel) and next(watched.keepers) then
    host.close_state()
    end_keepers(end_with_state)
  end
end

local Sentinel, newproxy = { __gc = finalize }, rawget(_G, "newproxy")
local prototype = newproxy and newproxy(true) -- Lua 5.1 has no finalizers for tables.
if prototype then
  getmetatable(prototype).__gc = finalize
end

---A closing state finalizes its newest objects first. So this must be called after making a pool or
---a job that a last save may need.
function exit.rearm()
  watched.sentinel = prototype and newproxy(prototype) or setmetatable({}, Sentinel)
end

---@param keeper mongo_occ.Keeper One that has leases.
function exit.watch(keeper)
  local adapter = keeper.client.host
  if adapter.before_exit and not watched.hosts[adapter] then
    watched.hosts[adapter] = true
    adapter.before_exit(function()
      host.begin_exit()
      end_keepers(shutdown.end_all)
    end)
  end
  watched.keepers[keeper] = true
  exit.rearm()
end

---@param keeper mongo_occ.Keeper One that has none left.
function exit.forget(keeper)
  watched.keepers[keeper] = nil
end

---Lets the states that close from now on wait for this client's servers again.
---@param client mongo_occ.Client
function exit.note_answer(client)
  core.board_put("unanswered " .. client.hosts, 0)
end

return exit
