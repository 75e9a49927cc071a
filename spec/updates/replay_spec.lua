-- A lease's holder applies updates to its table. It must get what the server gets, byte for byte.
local bson = require "spec.codec.support.bson"
local core = require "mongo_occ.core"
local db = require "spec.support.db"
local new_dice = require "spec.codec.support.model"
local occ = require "mongo_occ"

local dice

local function decimal(text)
  return { type = 0x13, bytes = occ.encode({ d = occ.decimal(text) }):sub(8, -2) }
end

local function digits(count)
  local list = {}
  for i = 1, count do
    list[i] = dice:pick { 0, 0, 5, 9, 9, dice:random(9) }
  end
  return table.concat(list)
end

local NUMBERS = {
  bson.int32(0),
  bson.int32(1),
  bson.int32(-1),
  bson.int32(2),
  bson.int32(2 ^ 31 - 1),
  bson.int32(-2 ^ 31),
  bson.int64(1),
  bson.int64(2 ^ 53),
  bson.raw(0x12, "0100000000002000"), -- 2^53 + 1
  bson.raw(0x12, "ffffffffffffff7f"),
  bson.raw(0x12, "0000000000000080"),
  bson.double(1),
  bson.double(0.1),
  bson.double(-2.5),
  bson.double(2 ^ 53),
  bson.double(2 ^ 63),
  bson.double(1e308),
  bson.raw(0x01, "0000000000000000"),
  bson.raw(0x01, "0000000000000080"), -- -0
  bson.raw(0x01, "000000000000f07f"), -- Infinity
  bson.raw(0x01, "000000000000f87f"), -- NaN
}
local DECIMALS = "1 1.00 0.1 -2.50 0 -0 0E+20 0E-30 19.99 Infinity -Infinity NaN 1E-6176"
for text in DECIMALS:gmatch("%S+") do
  NUMBERS[#NUMBERS + 1] = decimal(text)
end

local function number()
  local choice, sign = dice:random(8), dice:pick { "", "-" }
  if choice <= 2 then
    local exponent =
      dice:pick { -2, dice:random(90) - 60, dice:random(40) + 6070, dice:random(40) - 6177 }
    return decimal(("%s%sE%d"):format(sign, digits(dice:pick { 1, 4, 17, 33, 34 }), exponent))
  elseif choice == 3 then
    return bson.double(
      tonumber(("%s1%se%d"):format(sign, digits(dice:random(17)), dice:random(60) - 40))
    )
  end
  return dice:pick(NUMBERS)
end

local OTHERS = {
  bson.string(""),
  bson.string("a"),
  bson.string("a\0b"),
  bson.string("B"),
  bson.string("é"),
  bson.date(-1),
  bson.date(5),
  bson.raw(0x08, "01"),
  bson.raw(0x07, ("ab"):rep(12)),
  bson.raw(0x05, "0100000000ff"),
  bson.raw(0x05, "02000000000000"),
  bson.raw(0x05, "010000008000"),
  bson.raw(0x11, "0200000001000000"),
  bson.raw(0x11, "01000000000000f0"),
  bson.raw(0x7F, ""),
  bson.raw(0xFF, ""),
}
-- The holder takes these for a missing value where the server would refuse.
local NOTHINGS = { bson.raw(0x0A, ""), bson.raw(0x08, "00"), bson.doc {}, bson.array {} }
local NAMES = { "a", "b", "0", "1", "2", "10", "a-" }

local function value(depth, nothings)
  local choice, list = dice:random(depth > 2 and 6 or 11), {}
  if choice <= 4 then
    return choice <= 2 and number() or NUMBERS[dice:random(4)]
  elseif choice <= 6 then
    return dice:pick(nothings and choice == 6 and NOTHINGS or OTHERS)
  elseif choice <= 9 then
    for i = 1, dice:random(4) do
      list[i] = value(depth + 1, nothings)
    end
    return bson.array(list)
  end
  local first = dice:random(#NAMES)
  for i = 1, dice:random(3) do
    list[2 * i - 1], list[2 * i] = NAMES[(first + 4 * i) % #NAMES + 1], value(depth + 1, nothings)
  end
  return bson.doc(list)
end

local function values()
  local list = {}
  for i = 1, dice:random(5) - 1 do
    list[i] = value(2, true)
  end
  return bson.array(list)
end

local function any()
  return value(1, true)
end

local function elements()
  return dice:random(2) == 1 and value(2, true) or bson.doc { "$each", values() }
end

local function pulled()
  local plain = value(3, true)
  return dice:pick { any(), plain, bson.doc { "$eq", plain }, bson.doc { dice:pick(NAMES), plain } }
end

local OPERANDS = {
  ["$inc"] = number,
  ["$mul"] = number,
  ["$set"] = any,
  ["$unset"] = any,
  ["$min"] = any,
  ["$max"] = any,
  ["$push"] = elements,
  ["$addToSet"] = elements,
  ["$pull"] = pulled,
  ["$pullAll"] = values,
}
local OPERATORS = {}
for name in pairs(OPERANDS) do
  OPERATORS[#OPERATORS + 1] = name
end
table.sort(OPERATORS)

-- Paths of which none leads into another.
local function paths(count)
  local list = {}
  for _ = 1, count do
    local path = dice:pick { "a", "a", "b", "1", "10", "2" }
    for _ = 2, dice:pick { 1, 1, 2, 2, 3 } do
      path = path .. "." .. dice:pick(NAMES)
    end
    for _, other in ipairs(list) do
      local shorter = math.min(#path, #other) + 1
      path = (path .. "."):sub(1, shorter) == (other .. "."):sub(1, shorter) and "z" .. #list
        or path
    end
    list[#list + 1] = path
  end
  return list
end

local function mixed_case(id)
  local by_name, update = {}, {}
  for _, path in ipairs(paths(dice:pick { 1, 1, 2, 5 })) do
    local name = dice:pick(OPERATORS)
    by_name[name] = by_name[name] or {}
    table.insert(by_name[name], path)
    table.insert(by_name[name], OPERANDS[name]())
  end
  for _, name in ipairs(OPERATORS) do
    update[#update + 1] = by_name[name] and name
    update[#update + 1] = by_name[name] and bson.doc(by_name[name])
  end
  local has_nothings = dice:random(3) == 1
  local doc = bson.doc { "_id", id, "b", value(1, has_nothings), "a", value(1, has_nothings) }
  return doc, bson.doc(update), has_nothings
end

local function number_case(id)
  local name = dice:pick { "$inc", "$inc", "$mul", "$mul", "$min", "$max" }
  return bson.doc { "_id", id, "n", number() }, bson.doc { name, bson.doc { "n", number() } }
end

local function list_case(id)
  local name = dice:pick { "$addToSet", "$pull", "$pull", "$pullAll" }
  return bson.doc { "_id", id, "l", values() },
    bson.doc { name, bson.doc { "l", OPERANDS[name]() } }
end

local function json(bytes)
  return occ.to_json(occ.decode(bytes), { canonical = true })
end

local function run(t, name, field, list)
  local command = bson.doc { name, t.name, field, bson.array(list), "ordered", NOTHINGS[2] }
  return assert(t.client:command(assert(occ.decode(command.bytes)), { timeout = 60 }))
end

local function compare(make_case)
  local t, cases, docs, statements = db.open(), {}, {}, {}
  local first = tonumber(os.getenv("OCC_REPLAY_FIRST_SEED")) or 1
  for i = 1, tonumber(os.getenv("OCC_REPLAY_SEEDS")) or 1500 do
    dice = new_dice((first + i) * 7919)
    cases[i] = { make_case(bson.int32(i)) }
    docs[i] = cases[i][1]
    statements[i] = bson.doc { "q", bson.doc { "_id", bson.int32(i) }, "u", cases[i][2] }
  end
  assert.equal(#docs, run(t, "insert", "documents", docs).n)
  local refused, changed = {}, 0
  for _, refusal in ipairs(run(t, "update", "updates", statements).writeErrors or {}) do
    refused[refusal.index + 1] = true
  end
  for i, stored in ipairs(t:all()) do
    local doc, update, has_nothings = cases[i][1].bytes, cases[i][2], cases[i][3]
    local _, state =
      core.replay(doc, doc, bson.array({ update }).bytes, t.coll.layout, "version", {})
    local ours, theirs = occ.encode(core.decode(state)), occ.encode(stored)
    -- The server refuses a whole update, and the holder only the paths that do not fit.
    local is_comparable = not refused[i] or not has_nothings and not json(update.bytes):find(', "')
    if is_comparable and ours ~= theirs then
      local report = "%s\nwith %s\nis %s\non the server, but\n%s"
      error(report:format(json(doc), json(update.bytes), json(theirs), json(ours)))
    end
    changed = changed + (theirs ~= doc and 1 or 0)
  end
  assert.is_true(changed > #docs / 5)
end

describe("replaying an update gives the server's bytes", function()
  it("for all operators, on nested and numeric paths", function()
    compare(mixed_case)
  end)

  it("for arithmetic and order among all types of number", function()
    compare(number_case)
  end)

  it("for finding elements in an array", function()
    compare(list_case)
  end)
end)
