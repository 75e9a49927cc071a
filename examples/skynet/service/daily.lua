-- Gives every player new hunts when the day changes in UTC, online or not.
local players = require("store").players
local serve = require "serve"
local skynet = require "skynet"

local commands = {}

-- The filter passes over players who have had this day's reset. So every server may run it, and it
-- is safe to repeat after a failure.
function commands.reset(day)
  local count, message = players:update_many(
    { day = { ["$lt"] = day } },
    { ["$set"] = { day = day, hunts = 0 } },
    { timeout = 60, while_leased = true } -- the filter tests `day`, which play never changes
  )
  return count and ("ok reset %d"):format(count) or "error " .. message
end

serve(commands, function()
  assert(players:create_index { day = 1 })
  skynet.fork(function()
    while true do
      local result = commands.reset(os.date("!%Y-%m-%d"))
      if result ~= "ok reset 0" then
        skynet.error("daily reset:", result)
      end
      skynet.sleep(60 * 100)
    end
  end)
end)
