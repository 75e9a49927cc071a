-- What the specs of writes without a version share.
local db = require "spec.support.db"

local support = { TYPES = { "counter", "timestamp", "date", "uuid" } }

-- The two ways to add one to `n`.
support.FORMS = {
  operators = { ["$inc"] = { n = 1 } },
  ["a pipeline"] = { { ["$set"] = { n = { ["$add"] = { "$n", 1 } } } } },
}
support.ADD = support.FORMS.operators

-- Calls `define(title, open, add)` for each type of version and each form of update.
function support.each_way(define)
  for _, type in ipairs(support.TYPES) do
    for _, form in ipairs { "operators", "a pipeline" } do
      local function open(options)
        options = options or {}
        options.collection = options.collection or {}
        options.collection.version = { type = type }
        return db.open(options)
      end
      define(("a %s and %s"):format(type, form), open, support.FORMS[form])
    end
  end
end

return support
