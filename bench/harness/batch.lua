-- Players that every batch call works on at once.
local documents = require "bench.harness.documents"

local Batch = { METHODS = { "get_many", "save_many", "modify_many", "find" } }
Batch.__index = Batch

function Batch.new(database, count)
  local keys = {}
  for id = 1, count do
    keys[id] = id
  end
  return setmetatable({ keys = keys, database = database:fill(count), successes = 0 }, Batch)
end

-- Gives, by method, what `gauge(call)` says of one call to it.
function Batch:measure(gauge)
  local players, figures = self.database.players, {}
  local function run(method, argument, fn)
    local result
    figures[method] = gauge(function()
      result = assert(players[method](players, argument, fn))
    end)
    return result
  end

  run("modify_many", self.keys, documents.add_gold)
  assert(#run("find", {}) == #self.keys, "find missed some players")
  local docs = run("get_many", self.keys)
  for _, doc in ipairs(docs) do
    documents.add_gold(doc)
  end
  run("save_many", docs)
  self.successes = self.successes + 2 * #self.keys
  self.database:check("a batch", self.successes)
  return figures
end

return Batch
