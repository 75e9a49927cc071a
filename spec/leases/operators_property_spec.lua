-- The model is the server itself: it gets a copy of the table, and then the updates that the holder
-- has not seen yet.
local db = require "spec.support.db"
local new_dice = require "spec.codec.support.model"
local occ = require "mongo_occ"

local dice

local NUMBERS = { "gold", "stats.hunts", "stats.best", "bag.1", "bag.1001" }
local LISTS = { "items", "guild.mail" }
local ITEMS = { "cap", "sword", 7, 7.5 }
local OPTIONS = { int_keys = { "bag" } }

local function item()
  return dice:random(5) == 1 and { id = dice:random(2) } or dice:pick(ITEMS)
end

-- The table and key of a path, with a new table where its parent is missing.
local function reach(doc, path)
  local parent, key = path:match("^(.*)%.(.*)$")
  if not parent then
    return doc, path
  end
  doc[parent] = doc[parent] or {}
  return doc[parent], tonumber(key) or key
end

local function play(doc)
  local choice = dice:random(10)
  local parent, key = reach(doc, dice:pick(choice <= 5 and NUMBERS or LISTS))
  if choice <= 4 then
    parent[key] = (parent[key] or 0) + dice:random(20) - 10
  elseif choice == 5 then
    doc[dice:pick { "gold", "stats", "bag", "guild" }] = nil
  else
    parent[key] = parent[key] or occ.array()
    if choice <= 8 then
      table.insert(parent[key], item())
    elseif parent[key][1] then
      table.remove(parent[key], dice:random(#parent[key]))
    end
  end
end

local function update()
  local number, list = dice:pick(NUMBERS), dice:pick(LISTS)
  local of_number = dice:pick {
    { "$inc", number, dice:random(9) },
    { "$inc", number, -0.5 },
    { "$mul", number, dice:random(3) - 2 },
    { "$set", number, 0 },
    { "$set", "stats", { best = dice:random(9) } },
    { "$unset", dice:pick { number, "bag" }, true },
    { "$min", number, dice:random(9) },
    { "$max", number, dice:random(9) },
  }
  local of_list = dice:pick {
    { "$push", list, item() },
    { "$push", list, { ["$each"] = { item(), item() } } },
    { "$addToSet", list, item() },
    { "$addToSet", list, { ["$each"] = { item(), item() } } },
    { "$pull", list, item() },
    { "$pullAll", list, { item(), item() } },
  }
  local operators = {}
  for _, change in ipairs(dice:pick { { of_number }, { of_list }, { of_number, of_list } }) do
    operators[change[1]] = { [change[2]] = change[3] }
  end
  return operators
end

local function content(doc)
  local copy = assert(occ.decode(assert(occ.encode(doc, OPTIONS)), OPTIONS))
  copy._id, copy.version = nil, nil
  return copy
end

local function run(seed, merge)
  local options = { int_keys = OPTIONS.int_keys, merge = merge }
  local t = db.open { collection = options, uri = { w = 1, journal = false } }
  local tool, unseen = t.coll, {}
  dice = new_dice(seed)
  assert(tool:insert { _id = 1, gold = 100, items = { "cap" } })
  local lease = assert(t.coll:acquire(1, { save_every = false }))
  local models = t.client:collection(t.name .. "_model", OPTIONS)

  local function sync(take_in)
    local model = assert(models:insert(content(lease.doc)))
    for _, operators in ipairs(unseen) do
      model = assert(models:update(model._id, operators))
    end
    unseen = {}
    assert(take_in(lease))
    assert.same(content(model), content(lease.doc), "seed " .. seed)
  end

  for _ = 1, 150 do
    local choice = dice:random(20)
    if choice <= 10 then
      play(lease.doc)
    elseif choice <= 17 then
      unseen[#unseen + 1] = update()
      local method = dice:pick { "update", "update", "update_first", "update_many" }
      assert(tool[method](tool, method == "update" and 1 or { _id = 1 }, unseen[#unseen]))
    elseif choice == 18 then
      sync(function()
        return t.coll:refresh(lease.doc)
      end)
    else
      sync(lease.save)
      assert.same(content(lease.doc), content(assert(tool:get(1))), "seed " .. seed)
    end
  end
  sync(lease.release)
  assert.same(content(lease.doc), content(assert(tool:get(1))), "seed " .. seed)
end

describe("random play, updates and saves", function()
  it("leave the table as if each update ran after the play that came before its arrival", function()
    for seed = 1, tonumber(os.getenv("OCC_LEASE_SEEDS")) or 4 do
      run(
        seed * 7919,
        seed % 2 == 0 and { gold = "sum", ["bag.*"] = "sum", items = "items" } or nil
      )
    end
  end)
end)
