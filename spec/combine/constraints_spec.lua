-- The server checks only the last state of a group, so no earlier one may be one that it refuses.
local loop = require "spec.combine.loop"
local occ = require "mongo_occ"

local NO_DEBT = { debt = { ["$exists"] = false } }

local function nothing() end

local function set(field, value)
  return function(doc)
    doc[field] = value
  end
end

describe("a group of modify calls", function()
  local game

  -- The first call on a key goes alone, and the others are a group. Returns what came of each.
  local function group(functions, opts)
    local calls, kinds = {}, {}
    for i = 0, #functions do
      calls[i] = game:start(function()
        return game.coll:modify(1, functions[i] or game.linger, i > 0 and opts or nil)
      end)
    end
    for i = 1, #functions do
      local doc, _, failure = game:finish(calls[i])
      kinds[i] = doc and "ok" or failure.kind
    end
    game:run_until(game.is_idle)
    return kinds
  end

  local function open(options)
    game = loop.open(options)
    game:put({ _id = 1, version = 0 }, { _id = 2, seat = { row = 7 }, name = "ada" })
  end

  it("fails a step that the validator refuses, though the next would undo it", function()
    open()
    game:command("collMod", game.name, "validator", NO_DEBT)
    assert.same({ "ok", "server", "ok" }, group { set("n", 1), set("debt", 1), set("debt", nil) })
    assert.same({ _id = 1, n = 1, version = 1 }, game:stored(1))
  end)

  it("shares a write where the validator only warns", function()
    open()
    game:command("collMod", game.name, "validator", NO_DEBT, "validationAction", "warn")
    assert.same({ "ok", "ok" }, group { set("debt", 1), set("debt", nil) })
    assert.equal(1, game.client:stats().combined)
  end)

  for path, taken in pairs { name = "ada", ["seat.row"] = { row = 7 } } do
    it("fails a step that takes another document's unique " .. path, function()
      open()
      assert(game:rival():create_index({ [path] = 1 }, { unique = true }))
      local field = path:match("%a+")
      local steps = { set("n", 1), set(field, taken), set(field, nil), set("n", 2) }
      assert.same({ "ok", "duplicate_key", "ok", "ok" }, group(steps))
    end)
  end

  it("fails a step that brings the document into a partial unique index", function()
    open()
    game:update(1, { ["$set"] = { name = "ada" } })
    game:update(2, { ["$set"] = { active = true } })
    local partial = { ["$and"] = { { active = true } } }
    local options = { unique = true, partialFilterExpression = partial }
    assert(game:rival():create_index({ name = 1 }, options))
    assert.same({ "duplicate_key", "ok" }, group { set("active", true), set("active", false) })
  end)

  it("fails a creator whose unique value the next step would change", function()
    open()
    game:remove(1)
    assert(game:rival():create_index({ name = 1 }, { unique = true }))
    local kinds = group({ nothing, set("name", "bob") }, { create = { name = "ada" } })
    assert.same({ "duplicate_key", "ok" }, kinds)
  end)

  it("shares a write of other paths than the unique ones, and looks at the rules once", function()
    open { proxy = true }
    assert(game:rival():create_index({ ["seat.row"] = 1 }, { unique = true }))
    group { set("n", 1), set("n", 2) }
    game.proxy:take_names()
    group { set("seats", 3), set("n", 4), set("seat", { row = 8 }) }
    assert.same({ "find", "find", "update" }, game.proxy:take_names())
    assert.equal(3, game.client:stats().combined)
  end)

  it("knows at once of a rule that its own client adds", function()
    open()
    group { set("n", 1), set("n", 2) }
    assert(game.coll:create_index({ name = 1 }, { unique = true }))
    assert.same({ "duplicate_key", "ok" }, group { set("name", "ada"), set("name", "bob") })
    assert(game.client:command(occ.ordered("collMod", game.name, "validator", NO_DEBT)))
    assert.same({ "server", "ok" }, group { set("debt", 1), set("debt", nil) })
  end)

  it("shares no write if its user may not see the rules", function()
    open()
    game:command("collMod", game.name, "validator", NO_DEBT)
    game:fail_command({ failCommands = { "listCollections" }, errorCode = 13 }, "alwaysOn")
    assert.same({ "server", "ok" }, group { set("debt", 1), set("n", 1) })
    assert.same({ "ok", "ok" }, group { set("n", 2), set("n", 3) })
    assert.equal(0, game.client:stats().combined)
  end)
end)
