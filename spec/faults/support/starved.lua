-- Usage: starved.lua URI COLLECTION
-- Runs each main call with no allocation to spend, then one, then two, until it has enough.
local occ = require "mongo_occ"
local probe = require "probe"

if jit then
  jit.off() -- LuaJIT itself crashes when memory runs out in compiled code.
end

local uri, name = ...
local client = assert(occ.connect(uri, { threads = 1 }))
local coll = client:collection(name, { receipts = 2, int_keys = { "bag" } })

local function sample()
  return { n = 0, id = occ.object_id(), bag = { [7] = { 1.5, ("x"):rep(200) } } }
end

local function increment(doc)
  doc.n = doc.n + 1
end

local serial = 0

-- Each is given a fresh held document.
local CALLS = {
  connect = function()
    assert(occ.connect(uri)):collection(name, { int_keys = { "bag" } })
  end,
  codec = function(doc)
    assert(occ.decode(assert(occ.encode(occ.from_json(assert(occ.to_json { id = doc.id }))))))
  end,
  insert = function()
    assert(coll:insert(sample()))
  end,
  modify = function(doc)
    assert(coll:modify(doc._id, increment, { once = "key " .. serial }))
  end,
  save = function(doc)
    increment(doc)
    assert(coll:save(doc))
  end,
  update_if = function(doc)
    assert(coll:update_if(doc._id, doc.version, { ["$inc"] = { n = 1 } }))
  end,
  conflict = function(doc)
    assert(not coll:replace_if(doc._id, 0, { n = 1 }))
  end,
  find = function(doc)
    assert(coll:find { _id = doc._id })
  end,
  modify_many = function(doc)
    assert(coll:modify_many({ doc._id, "other" }, increment, { create = { n = 0 } }))
  end,
}

local first = assert(coll:insert(sample()))
local id = first._id
for title, call in pairs(CALLS) do
  local allowance = -1
  repeat
    allowance, serial = allowance + 1, serial + 1
    local doc = assert(coll:get(id))
    local starved = probe.starve(allowance, function()
      call(doc)
    end)
    collectgarbage()
  until not starved
  assert(allowance > 5, title .. " was never starved")
end

local doc = assert(coll:get(id))
assert(doc.version == first.version + doc.n, "a write was torn")
assert(client:stats().in_flight + client:stats().queued == 0, "a job was left behind")
