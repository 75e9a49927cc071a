-- Players trade while they play, save and get gifts. Many of the trades fail, or lose their caller.
-- Play keeps its own books in its document, so every stored moment must balance.
local loop = require "spec.combine.loop"
local occ = require "mongo_occ"

local PLAYERS, GOLD, ITEMS, STEPS = 3, 100, 2, 250
local GUILD = PLAYERS + 1

-- Its own generator, so that a seed makes the same choices on each runtime.
local function generator(seed)
  return function(most)
    seed = seed * 16807 % 2147483647
    return seed % most + 1
  end
end

local function check_books(t)
  local found = t:command("find", t.name, "readConcern", { level = "snapshot" })
  local gold, seen, count, made = 0, {}, 0, 0
  for _, doc in ipairs(found.cursor.firstBatch) do
    assert.is_true(doc.gold >= 0)
    gold, made = gold + doc.gold + doc.spent - doc.earned, made + doc.looted
    for _, list in ipairs { doc.bag, doc.sold, { doc.worn } } do
      for _, item in ipairs(list) do
        assert(not seen[item], item .. " is stored twice")
        seen[item], count = true, count + 1
      end
    end
  end
  assert.same({ GUILD * GOLD, made }, { gold, count })
end

local function play(doc, random, serial)
  local choice, amount = random(5), random(80)
  if choice == 1 and doc.gold >= amount then
    doc.gold, doc.spent = doc.gold - amount, doc.spent + amount
  elseif choice == 2 then
    doc.gold, doc.earned = doc.gold + amount, doc.earned + amount
  elseif choice == 3 then
    doc.looted, doc.bag[#doc.bag + 1] = doc.looted + 1, "loot " .. serial
  elseif choice == 4 then
    doc.sold[#doc.sold + 1] = table.remove(doc.bag)
  elseif doc.bag[1] then
    doc.worn, doc.bag[#doc.bag] = doc.bag[#doc.bag], doc.worn
  end
end

local function run(seed, outcomes)
  local t, random, leases, calls = loop.open { uri = { journal = false } }, generator(seed), {}, {}
  local outside = t:rival()
  for id = 1, GUILD do
    local doc = { _id = id, gold = GOLD, spent = 0, earned = 0, looted = ITEMS }
    doc.bag, doc.sold = { id .. "a", id .. "b" }, occ.array()
    assert(outside:insert(doc))
  end

  local function start(work)
    calls[#calls + 1] = t:start(work)
    return calls[#calls]
  end

  local function log_in(id)
    start(function()
      leases[id] = assert(t.coll:acquire(id, {
        save_every = 0.05,
        on_error = function() end,
        on_end = function(_, why)
          leases[id], outcomes[why] = nil, true
          return why == "unsaveable" and log_in(id)
        end,
      }))
    end)
  end

  local function trade(buyer, seller)
    local price, is_doomed, waits = random(60), random(2) == 1, random(3) == 1
    local entries = { buyer, seller or { t.coll, GUILD }, seller and { t.coll, GUILD } }
    local opts = { attempts = random(2), once = random(3) == 1 and "key " .. #calls or nil }
    local is_killed, call = random(8) == 1, nil
    call = start(function()
      local _, _, failure = t.client:transact(entries, function(from, to)
        t:sleep(waits and 0.002 or 0)
        if from.gold < price or not to.bag[1] then
          return false
        end
        from.gold, to.gold = from.gold - price, to.gold + price
        table.insert(from.bag, table.remove(to.bag))
        if is_killed and call then
          call.killed = true
        end
        return is_doomed and { occ.insert(t.coll, { _id = GUILD }) } or {}
      end, opts)
      outcomes[failure and failure.kind or "traded"] = true
    end)
  end

  local function finish_calls()
    for _, call in ipairs(calls) do
      t:run_until(function()
        return call.results or call.killed
      end)
    end
  end

  for id = 1, PLAYERS do
    log_in(id)
  end
  finish_calls()
  for step = 1, STEPS do
    local choice, id = random(20), random(PLAYERS)
    local lease, other = leases[id], leases[id % PLAYERS + 1]
    if choice == 1 then
      start(function()
        assert(t.coll:update(id, { ["$inc"] = { gold = 9, earned = 9 } }))
      end)
    elseif choice == 2 then
      check_books(t)
    elseif lease and choice <= 6 then
      trade(lease, choice > 3 and other or nil)
    elseif lease then
      play(lease.doc, random, step)
    end
    t:finish(t:start(function()
      t:sleep(0.001)
    end))
  end
  t:run_until(function()
    finish_calls()
    return t.client:release_all() and #t:all { ["_occ.lease.holder"] = { ["$exists"] = true } } == 0
  end)
  check_books(t)
end

describe("random play during trades", function()
  it("conserves gold, and stores each item exactly once", function()
    local outcomes = {}
    local least = tonumber(os.getenv("OCC_SEEDS")) or 2
    -- A slow server finishes few trades in one run, so it may need more seeds to show both ends.
    for seed = 1, least + 10 do
      run(seed * 7919, outcomes)
      if seed >= least and outcomes.traded and outcomes.exists then
        break
      end
    end
    assert.same({ true, true }, { outcomes.traded, outcomes.exists })
  end)
end)
