local occ = require "mongo_occ"
local support = require "spec.merge.support"

local NONE = occ.array()

-- Each case is a value before a change, after it, after later edits, and with the change taken out.
describe("taking a change out again", function()
  local function case(values)
    return {
      theirs = { x = values[1], other = 1 },
      base = { x = values[2], other = 1 },
      mine = { x = values[3], other = 2 },
      otherwise = "undo",
    }
  end

  for name, values in pairs {
    ["restores what has not been edited since"] = { "a", "b", "b", "a" },
    ["removes a new field"] = { nil, 1, 1, nil },
    ["gives back a number"] = { 100, 50, 10, 60 },
    ["takes back a number, down to nothing"] = { 100, 150, 50, 0 },
    ["counts a missing number as 0"] = { { n = 1 }, {}, { n = 1 }, { n = 2 } },
    ["leaves a debt no deeper than it was"] = { -10, 40, 45, -5 },
    ["is exact for decimals"] = {
      occ.decimal "0.30",
      occ.decimal "1.40",
      occ.decimal "1.20",
      occ.decimal "0.10",
    },
    ["puts an item back in its place"] = { { "a", "b" }, { "b" }, { "b", "c" }, { "a", "b", "c" } },
    ["takes one of two equal items"] = { { "p" }, { "p", "p" }, { "p" }, NONE },
    ["keeps the places in a list that is a record"] = {
      { 100, 7 },
      { 100, 2 },
      { 90, 2 },
      { 90, 7 },
    },
    ["counts inside a thing that has kept its id"] = {
      { id = 1, n = 5 },
      { id = 1, n = 3 },
      { id = 1, n = 2 },
      { id = 1, n = 4 },
    },
    ["keeps a new order"] = { { "b", "a" }, { "b", "a", "c" }, { "a", "b", "c" }, { "a", "b" } },
  } do
    it(name, function()
      support.gives({ x = values[4], other = 2 }, case(values))
    end)
  end

  for name, values in pairs {
    ["a number that is spent"] = { 100, 150, 49 },
    ["a decimal that is spent"] = { occ.decimal "0.30", occ.decimal "1.40", occ.decimal "1.09" },
    ["a counted item that has gone"] = { nil, 1, nil },
    ["an item that has left its list"] = { { "a" }, { "a", "b" }, { "a" } },
    ["an item that has been edited"] = { NONE, { { level = 1 } }, { { level = 2 } } },
    ["a thing that has left its slot"] = { nil, "sword", nil },
    ["a thing that has been edited"] = { nil, { level = 1 }, { level = 2 } },
    ["a stack whose slot has another thing now"] = {
      { id = "potion", n = 5 },
      { id = "potion", n = 3 },
      { id = "arrow", n = 100 },
    },
    ["a stack that took another's slot, and has grown"] = {
      { itemId = 1, n = 5 },
      { itemId = 2, n = 5 },
      { itemId = 2, n = 9 },
    },
    ["a slot that has been filled again"] = { { level = 1 }, nil, { level = 2 } },
  } do
    it("is a conflict for " .. name, function()
      support.conflicts({ "x" }, case(values))
    end)
  end

  it("does no arithmetic on ids", function()
    for _, id in ipairs { "id", "item_id", "itemId", "itemID" } do
      support.conflicts({ id }, {
        theirs = { [id] = 1 },
        base = { [id] = 2 },
        mine = { [id] = 3 },
        otherwise = "undo",
      })
    end
  end)
end)
