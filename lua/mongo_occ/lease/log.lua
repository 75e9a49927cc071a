-- Keeps room in the logs of leases. Each save clears one, so this is for the time between saves.

local held = require("mongo_occ.store.held")
local open_write = require("mongo_occ.call.open_write")
local saving = require("mongo_occ.call.saving")
local write = require("mongo_occ.store.write")

local log = {}

-- The share of its limit at which a log is worth a write of its own.
local CROWDED = 0.25
local AUTOMATIC = { is_automatic = true }

---Clears the crowded logs that tables have taken in. Each write stores the content that is stored
---already, so the table keeps its edits.
---@param call mongo_occ.Call
---@param items mongo_occ.Saving[]
---@return table<mongo_occ.Saving, boolean> failed Not by a miss, whose change brings a new try.
function log.make_room(call, items)
  local writers, writes, failed = {}, {}, {}
  for _, item in ipairs(items) do
    local record = item.record
    local is_due = not record.write and (item.coll.rules:log_fullness(record.state) or 0) >= CROWDED
    local content = is_due and held.decode(item.coll, record.state)
    local made = content and saving.prepare(item, AUTOMATIC, content)
    if made then
      record.write, writers[#writers + 1], writes[#writes + 1] = made, item, made
    end
  end
  if writes[1] then
    write.send_all(call, writes, function(i, problem)
      open_write.absorb(writers[i], writes[i])
      failed[writers[i]] = problem and problem.kind ~= "missed"
    end)
  end
  return failed
end

return log
