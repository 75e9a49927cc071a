-- Helpers for the specs of `once`. Each counts in the field `n` of the document with `_id` 1.
local db = require "spec.support.db"
local occ = require "mongo_occ"

local support = {}

support.ADD = { ["$inc"] = { n = 1 } }
-- A document with this many keys is trimmed by the next call that brings a new one.
support.FULL = 32

function support.increment(doc)
  doc.n = doc.n + 1
end

function support.open(options)
  local t = db.open(options)
  t:put { _id = 1, n = 0, version = 1 }
  return t
end

-- Each adds one under a key, and returns the document and `info`, or the failure.
support.calls = {
  modify = function(coll, opts)
    return coll:modify(1, support.increment, opts)
  end,
  update = function(coll, opts)
    return coll:update(1, support.ADD, opts)
  end,
  pipeline = function(coll, opts)
    return coll:update(1, { { ["$set"] = { n = { ["$add"] = { "$n", 1 } } } } }, opts)
  end,
  modify_many = function(coll, opts)
    local info = { replayed = true }
    local docs, message, failure = coll:modify_many({ 1 }, function(doc)
      doc.n, info.replayed = doc.n + 1, false
    end, opts)
    failure = failure and failure.items and failure.items[1] or failure
    return docs and docs[1], failure and failure.message or message or info, failure
  end,
  transact = function(coll, opts)
    local docs, info, failure = coll.client:transact({ { coll, 1 } }, support.increment, opts)
    return docs and docs[1], info, failure
  end,
}

function support.is_replayed(call, coll, key, fingerprint)
  local _, info = assert(call(coll, { once = key, fingerprint = fingerprint }))
  return info.replayed
end

-- Uses the keys prefix .. 1 to prefix .. count, which must all be new.
function support.fill(coll, prefix, count, call)
  for i = 1, count do
    local is_replayed = support.is_replayed(call or support.calls.modify, coll, prefix .. i)
    assert(is_replayed == false, "a new key was taken for a repeat")
  end
end

-- Whether the document itself still has a key.
function support.holds(t, key)
  for _, entry in ipairs(t:stored(1)._occ.keys) do
    if entry.key == occ.binary(key) then
      return true
    end
  end
  return false
end

-- Where a spec is about the library's logic, it need not wait for the journal.
support.QUICK = { w = 1, journal = false }

return support
