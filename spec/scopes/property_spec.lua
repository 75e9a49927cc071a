-- Random calls by one tenant, made side by side with another's on the same keys, so that they share
-- commands and meet in lanes. None may show or change a document that is not its own.
local clock = require "spec.support.clock"
local db = require "spec.support.db"
local new_model = require "spec.codec.support.model"
local occ = require "mongo_occ"
local polling = require "mongo_occ.host.polling"
local support = require "spec.scopes.support"

local ROUNDS, CALLERS = 30, 12
local SECRET = support.SECRET
-- Each of these would match "a" in a plain filter, or is the other tenant. False is no field.
local OTHERS = { "b", "b", "A", { "a" }, { "a", "b" }, occ.null, false }
local IDS = #OTHERS + 4

local COLLECTIONS = { {}, { collation = { locale = "en", strength = 2 }, receipts = 4 } }
local UPDATES = {
  { ["$inc"] = { n = 1 } },
  { ["$set"] = { tenant = "a", copy = 1 } },
  { { ["$set"] = { copy = "$note" } } },
  { ["$rename"] = { note = "copy" } },
  { ["$inc"] = { note = 1 } },
  { ["$set"] = { tenant = "b" } },
  { ["$unset"] = { tenant = 1 } },
  { ["$rename"] = { slug = "tenant" } },
  { { ["$replaceWith"] = { n = 0 } } },
  { { ["$unset"] = "tenant" } },
}
local FILTERS = {
  occ.ALL,
  { tenant = "b" },
  { tenant = { ["$ne"] = "a" } },
  { slug = "s1" },
  { ["$or"] = { { note = { ["$exists"] = true } }, { n = { ["$gte"] = 0 } } } },
  { ["$or"] = { { ["$expr"] = { ["$toInt"] = "$note" } }, { n = 0 } } },
}
local BODIES = { { n = 0 }, { n = 0, tenant = "a" }, { n = 0, tenant = "b" }, { tenant = { "a" } } }

-- The calls of the tenant "a". `w` is the world: the fixture, with the model and all that was seen.
local function calls_in(w)
  local model = w.model
  local function mine()
    return w.coll:scoped("tenant", "a")
  end
  local function key()
    local id = model:random(IDS)
    return model:pick {
      id,
      w.busy,
      w.busy,
      occ.where("slug", "s" .. id % 3),
      occ.where("_id", id, "tenant", model:pick { "a", "b" }),
    }
  end
  local function body()
    return model:pick(BODIES)
  end
  local function edit(doc)
    w.see(doc)
    local patch =
      model:pick { { n = model:random(9) }, { n = 1 }, { tenant = "b" }, { tenant = occ.null } }
    assert(occ.merge_patch(doc, patch))
  end
  local function options()
    local chosen = model:pick { {}, {}, { once = "k" }, { once = "k", fingerprint = "other" } }
    chosen.create = model:random(4) == 1 and body() or nil
    return chosen
  end
  -- A table of either tenant's, which the first has edited.
  local function with_table(use)
    local is_own = model:random(3) > 1
    local doc = (is_own and mine() or w.theirs):get(is_own and key() or 1)
    if not doc then
      return nil
    elseif is_own then
      edit(doc)
    end
    doc = model:random(2) == 1 and assert(occ.unpack(assert(occ.pack(doc)))) or doc
    if is_own then
      return use(model:pick { mine(), w.coll }, doc)
    end
    local ok, message = pcall(use, mine(), doc)
    assert(not ok and message:find("another scope"), "it took another's table")
    return nil, message
  end

  local calls = {}
  for _, name in ipairs { "get", "delete" } do
    calls[name] = function()
      return mine()[name](mine(), key())
    end
  end
  for _, name in ipairs { "update_if", "find_and_modify_if" } do
    calls[name] = function()
      return mine()[name](mine(), key(), model:random(3), model:pick(UPDATES))
    end
  end
  for _, name in ipairs { "update_first", "update_many" } do
    calls[name] = function()
      return mine()[name](mine(), model:pick(FILTERS), model:pick(UPDATES))
    end
  end
  for _, name in ipairs { "find", "delete_many" } do
    calls[name] = function()
      return mine()[name](mine(), model:pick(FILTERS))
    end
  end
  for _, name in ipairs { "save", "refresh" } do
    calls[name] = function()
      return with_table(function(coll, doc)
        return coll[name](coll, doc, { merge = { ["*"] = "mine" } })
      end)
    end
  end
  function calls.get_many()
    return mine():get_many({ key(), key(), key() }, model:pick { {}, { fields = { "note" } } })
  end
  function calls.distinct()
    return mine():distinct("note", model:pick(FILTERS))
  end
  function calls.aggregate()
    local stage = model:pick {
      { ["$group"] = { _id = "$note" } },
      { ["$sample"] = { size = 20 } },
      { ["$unionWith"] = w.name },
      { ["$lookup"] = { from = w.name, pipeline = occ.array(), as = "all" } },
    }
    return mine():aggregate { model:pick { stage, { ["$facet"] = { all = { stage } } } } }
  end
  function calls.insert()
    return mine():insert { _id = model:random(IDS), slug = "new", tenant = body().tenant }
  end
  function calls.update()
    return mine():update(key(), model:pick(UPDATES), options())
  end
  function calls.replace_if()
    return mine():replace_if(key(), model:random(3), body())
  end
  function calls.delete_if()
    return mine():delete_if(key(), model:random(3))
  end
  function calls.modify()
    local opts = options()
    opts.if_match, opts.on_retry = model:pick { "*", '"1"' }, w.see
    opts.if_match = model:random(4) == 1 and opts.if_match or nil
    return mine():modify(key(), function(doc)
      edit(doc)
      return model:random(3) > 1 or occ.replace(body())
    end, opts)
  end
  function calls.modify_many()
    return mine():modify_many({ model:random(#OTHERS + 1), IDS }, edit)
  end
  function calls.transact()
    local entries =
      { { mine(), model:random(IDS - 1), create = options().create }, { mine(), IDS } }
    return w.client:transact(entries, function(first, second)
      w.see(second)
      edit(first)
    end, { once = options().once })
  end
  function calls.acquire()
    local lease, message, failure = mine():acquire(key(), { hand_over = false, save_every = false })
    if not lease then
      return nil, message, failure
    end
    edit(lease.doc)
    w.see(lease:save())
    lease.doc.tenant = "a"
    w.see(lease:release())
    return lease.doc
  end
  return calls
end

local function open(seed, collection)
  local host = polling.new()
  local w = db.open { client = { host = host, threads = 2 }, collection = collection }
  w.host = host
  w.model, w.theirs, w.seen = new_model(seed), w.coll:scoped("tenant", "b"), {}
  function w.see(...)
    w.seen[#w.seen + 1] = support.shows_secret { ... } and { ... } or nil
  end
  for id, tenant in ipairs(OTHERS) do
    w:put {
      _id = id,
      tenant = tenant or nil,
      slug = "s" .. id % 3,
      note = SECRET,
      n = 0,
      version = 1,
    }
  end
  assert(w.theirs:update(1, { ["$inc"] = { n = 1 } }, { once = "k", fingerprint = "x" }))
  assert(w.theirs:acquire(2, { name = SECRET, save_every = false }))
  return w
end

-- Gives "a" its documents anew, so that deletes do not empty the scope.
local function reset(w)
  local docs, others = {}, { q = { note = { ["$ne"] = SECRET } }, limit = 0 }
  for id = #OTHERS + 1, IDS do
    docs[#docs + 1] = { _id = id, tenant = "a", slug = "s" .. id - #OTHERS, n = 0, version = 1 }
  end
  w:command("delete", w.name, "deletes", { others })
  w:put((table.unpack or unpack)(docs))
end

-- The other tenant waits on the same ids, and changes nothing.
local function neighbour(w, id)
  return function()
    w.theirs:modify(id, function(given)
      assert(given.tenant == "b", "the other tenant was given a document that is not its own")
    end)
    local doc = w.theirs:get(id)
    assert(not doc or doc.tenant == "b", "the other tenant read a document that is not its own")
  end
end

describe("random calls by one tenant", function()
  if _VERSION == "Lua 5.1" and not jit then
    return pending("Lua 5.1 cannot yield across pcall")
  end

  for seed, collection in ipairs(COLLECTIONS) do
    it("never show or change another's documents, with seed " .. seed, function()
      local w = open(seed, collection)
      local calls, names, successes, before = calls_in(w), {}, {}, support.snapshot(w)
      for name in pairs(calls) do
        names[#names + 1] = name
      end
      table.sort(names)
      for round = 1, ROUNDS do
        reset(w)
        w.busy = w.model:pick { 1, IDS } -- Many calls of this round are on it.
        local running, errors = 0, {}
        local function add(name, call)
          running = running + 1
          w.host.spawn(function()
            local ok, result, message, failure = pcall(call)
            errors[#errors + 1] = not ok and name .. ": " .. tostring(result) or nil
            successes[name] = successes[name] or ok and result ~= nil
            w.see(result, message, failure)
            running = running - 1
          end)
        end
        for i = 1, CALLERS do
          local name = i % 4 == 0 and "modify" or w.model:pick(names)
          add(name, calls[name])
          add("neighbour", neighbour(w, i % 2 == 0 and w.busy or w.model:random(IDS)))
        end
        while running > 0 do
          w.host.poll()
          clock.sleep(0.001)
        end
        assert.same({}, errors, "round " .. round)
        assert.same({}, w.seen, "round " .. round)
        assert.equal(before, support.snapshot(w), "round " .. round)
        for _, doc in ipairs(w:all { note = { ["$ne"] = SECRET } }) do
          assert.equal("a", doc.tenant, "round " .. round)
        end
      end
      local count = 0
      for _, has_succeeded in pairs(successes) do
        count = count + (has_succeeded and 1 or 0)
      end
      assert.is_true(count > #names / 2, "too few kinds of call ever succeeded")
    end)
  end
end)
