-- The collections and documents that the writers share.
--
-- A document is { _id, name, zone, ids, version }, and an account also has a `balance`. Its name is
-- its key. Each write appends one id, the creating write included. Writers move on to new documents
-- each second, which keeps them small.
local occ = require "mongo_occ"

local layout = { DATABASE = "soak", APP_NAME = "soak", SLOTS = 4, OPENING_BALANCE = 100 }

-- `receipts`, `version` and `guard` are the collection's options. The rest is for the workload:
--   share     how often it is chosen (1)
--   deletes   its documents are deleted and created again, so its versions must not repeat
--   where     its documents are found by occ.where, and each new one has another `_id`
--   outsiders another program writes to it too, and leaves the version alone
--   bank      it holds accounts
layout.COLLECTIONS = {
  plain = { receipts = 0, share = 3 },
  brief = { receipts = 4, share = 2 }, -- They roll over all the time.
  proven = { receipts = 2000, share = 3 },
  remade = { receipts = 0, deletes = true },
  stamped = { receipts = 2000, version = { type = "timestamp" }, deletes = true },
  dated = { receipts = 2000, version = { type = "date" } },
  named = { receipts = 2000, version = { type = "uuid" }, deletes = true, where = true },
  shared = { receipts = 0, outsiders = true },
  strict = { receipts = 0, guard = "document", outsiders = true },
  plain_bank = { receipts = 0, bank = true },
  proven_bank = { receipts = 2000, bank = true },
}

-- Each payment inserts a row { _id, name, payment } here. Its name is its `_id`.
layout.SLIPS = "slips"

-- Zones from this one up lie in a cluster's second chunk.
layout.MIDDLE_ZONE = 3

-- The names of the collections for which `fits(traits)` holds, each as often as its share.
function layout.choices(fits)
  local names = {}
  for name, traits in pairs(layout.COLLECTIONS) do
    for _ = 1, (not fits or fits(traits)) and (traits.share or 1) or 0 do
      names[#names + 1] = name
    end
  end
  table.sort(names) -- The same seed must choose the same one.
  return names
end

function layout.having(trait)
  return layout.choices(function(traits)
    return traits[trait]
  end)
end

function layout.key(time, slot)
  return ("%d-%d"):format(math.floor(time) % 1000000, slot)
end

function layout.zone(key)
  return tonumber(key:match("%d+$"))
end

-- What the library is given to find the document of `key`.
function layout.locate(collection, key)
  return layout.COLLECTIONS[collection].where and occ.where("zone", layout.zone(key), "name", key)
    or key
end

-- A document with no ids, for `call` to create.
function layout.blank(call, key)
  local traits = layout.COLLECTIONS[call.collection]
  return {
    _id = traits.where and call.id or key,
    name = key,
    zone = layout.zone(key),
    ids = occ.array(),
    balance = traits.bank and layout.OPENING_BALANCE,
  }
end

return layout
