-- Which objects Extended JSON takes for values, and what it says of text that is not JSON.
local check = require "spec.codec.support.check"
local new_model = require "spec.codec.support.model"
local occ = require "mongo_occ"

local HEX, DAY, PLAIN = "65a1b2c3d4e5f60718293a4b", "2020-01-01T00:00:00Z", { plain = true }

local function value_of(text)
  return assert(occ.from_json('{"v":' .. text .. "}")).v
end

describe("a key of Extended JSON", function()
  it("is refused beside another key, in either order", function()
    for key, value in pairs {
      ["$date"] = '"' .. DAY .. '"',
      ["$oid"] = '"' .. HEX .. '"',
      ["$numberLong"] = '"5"',
      ["$timestamp"] = '{"t":1,"i":2}',
    } do
      for _, form in ipairs { '{"v":{"note":"x","%s":%s}}', '[{"%s":%s,"note":"x"}]' } do
        check.invalid({ key, "other keys", "plain = true" }, occ.from_json(form:format(key, value)))
      end
    end
  end)

  it("is an ordinary key at the top", function()
    assert.same({ ["$date"] = DAY }, occ.from_json('{"$date":"' .. DAY .. '"}'))
  end)

  it("may have its dollar sign escaped, and spaces around it", function()
    assert.equal(occ.date(DAY), value_of('{\r\n\t"\\u0024date" : "' .. DAY .. '" }'))
    check.invalid({ "real day" }, occ.from_json('[{"\\u0024date":"2023-02-30"}]'))
  end)

  it("is refused with a value that would be read as another", function()
    for text, cause in pairs {
      ['{"$numberLong":""}'] = "whole number",
      ['{"$numberLong":5}'] = "$numberLong",
      ['{"$timestamp":{"t":4294967297,"i":1}}'] = "32 bits",
      ['{"$binary":{"base64":"AA==","subType":"100"}}'] = "subtype",
      ['{"$date":1700000000.5}'] = "milliseconds",
      ['{"$date":1e30}'] = "milliseconds",
      ['{"$date":null}'] = "$date",
    } do
      check.invalid({ cause }, occ.from_json("[" .. text .. "]"))
    end
  end)

  it("takes a date's milliseconds however the number is written", function()
    for _, number in ipairs { "-2246400000.0", "-2246400000", "-2.2464E9" } do
      assert.equal(-2246400000, value_of('{"$date":' .. number .. "}").ms)
    end
  end)

  it("takes the older forms of binary and of a pattern", function()
    assert.equal(occ.binary("a", 128), value_of('{"$binary":"YQ==","$type":"80"}'))
    assert.equal(occ.binary("a", 0), value_of('{"$type":"0","$binary":"YQ=="}'))
    assert.equal(occ.regex("^a", "i"), value_of('{"$options":"i","$regex":"^a"}'))
  end)
end)

describe("a filter in Extended JSON", function()
  it("keeps the operators that share a name with a type's key", function()
    for _, text in ipairs {
      '{"$type":"array"}',
      '{"$type":"date"}',
      '{"$type":"string","$ne":""}',
      '{"$type":2}',
      '{"$type":["int","long"]}',
      '{"$regex":"^a","$ne":"ab"}',
      '{"$regex":"^a","$options":"i","$ne":"ab"}',
    } do
      assert.equal(text, occ.to_json(value_of(text), PLAIN))
    end
    local mixed = value_of('{"$type":"date","$gt":{"$date":"' .. DAY .. '"}}')
    assert.same({ ["$type"] = "date", ["$gt"] = occ.date(DAY) }, mixed)
  end)
end)

describe("text that is not JSON", function()
  for text, cause in pairs {
    ['{\n"_id" : ObjectId("' .. HEX .. '")}'] = "line 2: a call such as ObjectId",
    ['{"at": new Date(5)}'] = "EJSON.stringify",
    ["{\n  _id: 1\n}"] = "line 2: JSON has its keys in double quotes",
    ["{$gt: 1}"] = "keys in double quotes",
    ["{1001: 3}"] = "keys in double quotes",
    ['{"a": None}'] = "true, false and null",
    ['{"a": \226\128\156x\226\128\157}'] = "curly quote",
    ['{"a": 1\n"b": 2}'] = "line 2: it is malformed: a comma or a colon is missing",
  } do
    it("is refused with its cause: " .. text:gsub("[^ -~]", "?"), function()
      check.invalid({ cause }, occ.from_json(text))
      check.invalid({ cause }, occ.from_json(text, PLAIN))
    end)
  end
end)

describe("any mix of Extended JSON's keys", function()
  local NAMES = [[$oid $date $numberLong $numberInt $numberDouble $binary $type $regex $options
    $code $scope $timestamp $regularExpression $dbPointer $ref $id $minKey $undefined $uuid t i a]]
  local KEYS = {}
  for key in NAMES:gmatch("%S+") do
    KEYS[#KEYS + 1] = key
  end
  local LEAVES = { '"1"', '"00"', '""', '"' .. HEX .. '"', "1", "1.5", "true", "null", "{}", "[]" }

  local function object(model, depth)
    local members = {}
    for i = 1, model:random(3) do
      local nests = depth < 4 and model:random(3) == 1
      local value = nests and object(model, depth + 1) or model:pick(LEAVES)
      members[i] = ('"%s":%s'):format(model:pick(KEYS), value)
    end
    local start = model:random(6) == 1 and '{"$code":"x","$scope":{"a":1},' or "{"
    return start .. table.concat(members, ",") .. "}"
  end

  it("is refused, or keeps its place between its neighbours", function()
    local model, kept = new_model(1), 0
    for _ = 1, 5000 do
      local text = '{"first":1,"v":' .. object(model, 1) .. ',"last":2}'
      local doc = occ.from_json(text)
      if doc then
        kept = kept + 1
        assert(doc.first == 1 and doc.v ~= nil and doc.last == 2, text)
        doc.first, doc.v, doc.last = nil, nil, nil
        assert(next(doc) == nil, text)
      end
    end
    assert.is_true(kept > 100)
  end)
end)
