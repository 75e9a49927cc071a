-- The operations on accounts. A transfer appends its id to both, and moves its amount between them.
local held = require "spec.soak.writers.held"
local layout = require "spec.soak.layout"
local occ = require "mongo_occ"

local bank = {}

local function new_transfer(writer, op, collection)
  local call = writer:new_call(op, collection, writer:keys(2))
  call.amount = math.random(30)
  return call
end

local function move(amount, from, to)
  from.balance, to.balance = from.balance - amount, to.balance + amount
end

function bank.transact(writer, collection)
  local call, entries = new_transfer(writer, "transact", collection), {}
  local _, coll, opts = writer:begin(call)
  for i, key in ipairs(call.keys) do
    entries[i] = { coll, key, create = layout.blank(call, key) }
  end
  local docs, _, failure = writer.client:transact(entries, function(from, to)
    writer:append(call, from, to)
    move(call.amount, from, to)
    return from.balance >= 0, "not enough money"
  end, opts)
  writer:finish(call, failure, docs)
end

local function send_payment(writer, call, once, make_slip)
  local _, coll, opts = writer:begin(call)
  local slips = writer.client:collection(layout.SLIPS)
  local credit = { ["$inc"] = { balance = call.amount }, ["$push"] = { ids = call.id } }
  opts.once = once
  local docs, info, failure = writer.client:transact({ { coll, call.keys[1] } }, function(from)
    writer:append(call, from)
    from.balance = from.balance - call.amount
    if from.balance < 0 then
      return nil, "not enough money"
    end
    local id = writer:new_id()
    local slip = { _id = id, name = id, payment = call.id }
    return { occ.update(coll, call.keys[2], credit), make_slip(slips, slip) }
  end, opts)
  call.replayed, call.inserted = docs and info.replayed, docs and info.inserted[1]
  writer:finish(call, failure, docs)
end

-- A transfer that reads only the payer: further writes credit the payee and insert a slip. Half of
-- them have a `once` key, and are sent twice.
function bank.pay(writer, collection, make_slip)
  local first = new_transfer(writer, "pay", collection)
  local once = math.random(2) == 1 and first.id or nil
  for _ = 1, once and 2 or 1 do
    local call = { op = "pay", id = first.id, collection = collection, keys = first.keys }
    call.amount = first.amount
    send_payment(writer, call, once, make_slip or occ.insert)
  end
end

function bank.save_atomically(writer, collection)
  local call = new_transfer(writer, "save_atomically", collection)
  local docs = writer:read(collection, call.keys)
  if docs and docs[1].balance >= call.amount then
    move(call.amount, docs[1], docs[2])
    held.save(writer, call, docs, function(opts)
      return (select(3, writer.client:save_atomically(docs, opts)))
    end)
  end
end

-- Adds up all the accounts of this second in a transaction that only reads.
function bank.audit(writer, collection)
  local keys, entries = writer:keys(layout.SLOTS), {}
  local call, coll, opts = writer:begin { op = "audit", collection = collection, keys = keys }
  for i, key in ipairs(keys) do
    entries[i] = { coll, key }
  end
  local docs, _, failure = writer.client:transact(entries, function() end, opts)
  for _, doc in ipairs(docs or {}) do
    call.total = (call.total or 0) + doc.balance
  end
  writer:finish(call, failure, docs)
end

return bank
