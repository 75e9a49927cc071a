-- The rules for gold and items: which deeds are stored, and what follows from them. None of them
-- depends on time. spec/soak/README.md gives the rules.
local world = require "spec.soak.leases.world"

local ledger = {}

local NO_DEEDS = { acquire = true, save = true, release = true }

-- A deed's calls share its id. It is "certain" if one succeeded, and "possible" if one may have.
local function read_deeds(calls)
  local deeds, claims = {}, {}
  for _, call in ipairs(calls) do
    if not NO_DEEDS[call.op] then
      deeds[call.id] = deeds[call.id] or call
      if call.outcome == "ok" then
        claims[call.id] = "certain"
      elseif call.outcome == "unknown" or not call.outcome then
        claims[call.id] = claims[call.id] or "possible"
      end
    end
  end
  return deeds, claims
end

local function is_about(deed, doc)
  return deed.keys[1] == doc.name
    or deed.keys[2] == doc.name
    or deed.op == "reset" and world.blank(deed.keys[1]).era == doc.era
end

local function add(counts, name, amount)
  if name then
    counts[name] = (counts[name] or 0) + amount
  end
end

local function sorted(list)
  local copy = {}
  for i, value in ipairs(list) do
    copy[i] = value
  end
  table.sort(copy)
  return table.concat(copy, " ")
end

-- Does a document's deeds again, in the order of its log. Counts in `made` the items that it began
-- with, and those that came from nowhere or went there. Returns the place of each id.
local function replay(check, doc, claims, made)
  local model, places = world.blank(doc.name), {}
  local subject = { op = "the", id = "document", keys = { doc.name } }
  for _, item in ipairs(model.items) do
    add(made, item, 1)
  end
  for place, id in ipairs(doc.log) do
    local deed = check.deeds[id]
    if places[id] then
      check:blame("twice", subject, "%s is stored twice", id)
    elseif not (claims[id] and is_about(deed, doc)) then
      check:blame("phantom", subject, "%s is stored, but failed for certain or was never made", id)
    end
    places[id] = place
    if deed then
      local is_covered = world.can_afford(deed, model)
      if not is_covered and deed.op ~= "confiscate" then
        check:blame("overdrawn", deed, "%s did not have what it gave", doc.name)
      end
      if not deed.keys[2] then
        add(made, deed.gets, 1)
        add(made, is_covered and deed.gives, -1)
      end
      world.apply(deed, model)
    end
  end
  if doc.gold ~= model.gold then
    check:blame("gold", subject, "it has %s, and its deeds leave %s", doc.gold, model.gold)
  end
  if doc.hunts ~= model.hunts then
    check:blame("reset", subject, "it has %s hunts, and its deeds leave %s", doc.hunts, model.hunts)
  end
  if sorted(doc.items) ~= sorted(model.items) then
    local format = "it has [%s], and its deeds leave [%s]"
    check:blame("items", subject, format, sorted(doc.items), sorted(model.items))
  end
  return places
end

local function check_stored(check, deed, claim)
  local first, second = check:place(deed.keys[1], deed.id), check:place(deed.keys[2], deed.id)
  if deed.keys[2] and not first ~= not second then
    check:blame("torn", deed, "only %s has it", deed.keys[first and 1 or 2])
  elseif claim == "certain" and not first and deed.op ~= "reset" then
    check:blame("lost", deed, "it succeeded, and is not stored")
  end
end

-- A reset that succeeds reaches every player of its era who had logged in before it.
local function check_reset(check, deed, docs)
  for key, stays in pairs(check.stays) do
    local is_due = docs[key] and is_about(deed, docs[key]) and stays[1].ended
    if is_due and stays[1].ended < deed.began and not check:place(key, deed.id) then
      check:blame("lost", deed, "it succeeded, and %s does not have it", key)
    end
  end
end

local function check_census(check, docs, made)
  local found = {}
  for _, doc in pairs(docs) do
    for _, item in ipairs(doc.items) do
      add(found, item, 1)
      add(made, item, 0)
    end
  end
  for item, due in pairs(made) do
    local count, subject = found[item] or 0, { op = "item", id = item, keys = { "the world" } }
    if count ~= due then
      local rule = count > due and "duplicated" or "vanished"
      check:blame(rule, subject, "it exists %d times, instead of %d", count, due)
    end
  end
end

-- Gold enters and leaves the world only by deeds that have one party.
local function check_total(check, docs)
  local total, due = 0, 0
  for key, doc in pairs(docs) do
    total, due = total + doc.gold, due + world.blank(key).gold
    for id in pairs(check.places[key]) do
      local deed = check.deeds[id]
      due = due + (deed and not deed.keys[2] and deed.amount or 0)
    end
  end
  if total ~= due then
    local subject = { op = "the", id = "gold", keys = { "the world" } }
    check:blame("total", subject, "there is %s, instead of %s", total, due)
  end
end

-- Also gives `check` its `deeds` by id, and its `places` by key and id.
function ledger.check(check, history)
  local docs, made, deeds, claims = {}, {}, read_deeds(history.calls)
  check.deeds = deeds
  for _, collection in ipairs { world.PLAYERS, world.GUILDS } do
    for key, doc in pairs(history.stored[collection]) do
      docs[key], check.places[key] = doc, replay(check, doc, claims, made)
    end
  end
  for id, deed in pairs(check.deeds) do
    check_stored(check, deed, claims[id])
    if deed.op == "reset" and deed.outcome == "ok" then
      check_reset(check, deed, docs)
    end
  end
  check_census(check, docs, made)
  check_total(check, docs)
end

return ledger
