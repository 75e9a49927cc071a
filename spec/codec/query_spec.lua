local core = require "mongo_occ.core"
local values = require "mongo_occ.values"

local layout = core.layout { "bag", "quests.*.steps" }

-- Tables from JSON, less the order of their keys and which of them were arrays.
local function fresh(value)
  if type(value) ~= "table" then
    return value
  end
  local copy = {}
  for key, inner in pairs(value) do
    copy[tonumber(key) or key] = fresh(inner)
  end
  return copy
end

-- The query must come out as this JSON, though Lua writes {"1":3} as { 3 }, and [] as {}.
local function encodes(json, with)
  local query = fresh(assert(values.from_json(json, { plain = true })))
  local bytes = assert(core.encode_query(query, with or layout))
  assert.equal(json, values.to_json(core.decode(bytes), { plain = true }))
end

local function stage(json)
  encodes('{"pipeline":[' .. json .. "]}")
end

describe("a pipeline", function()
  it("has lists where its operators want them, even empty ones", function()
    encodes('{"pipeline":[]}')
    stage('{"$match":{}},{"$match":{"a":{"$in":[{}]},"b":{"$nin":[]}}}')
    stage('{"$lookup":{"let":{},"pipeline":[]}},{"$unionWith":{"pipeline":[]}}')
    stage('{"$facet":{"all":[],"some":[{"$match":{"a":{"$in":[]}}}]}},{"$documents":[]}')
    stage('{"$set":{"a":{"$concatArrays":["$a",[]]},"b":{"$concatArrays":[]},"c":{}}}')
    stage('{"$set":{"a":{"$size":{"$ifNull":["$a",[]]}},"b":{"$ifNull":["$b",{}]}}}')
    stage('{"$set":{"a":{"$setUnion":[{"$cond":["$x",[],"$a"]},{"$literal":[]}]}}}')
    stage('{"$set":{"a":{"$map":{"in":{},"input":[]}},"b":{"$mergeObjects":["$b",{}]}}}')
    stage('{"$match":{"$expr":{"$in":[{},[]]}}}')
  end)

  it("follows int_keys in stages that name the collection's fields", function()
    stage('{"$match":{"bag":{"1":3}}},{"$set":{"bag":{"1001":3},"other":[3]}}')
    stage('{"$facet":{"a":[{"$match":{"$or":[{"quests.0.steps":{"1":3}}]}}]}}')
    stage('{"$replaceRoot":{"newRoot":{"$mergeObjects":["$$ROOT",{"bag":{"1":3}}]}}}')
    stage('{"$lookup":{"pipeline":[{"$match":{"bag":[3]}}]}},{"$group":{"bag":[3]}}')
    encodes('{"u":[{"$addFields":{"bag":{"$literal":{"1":3}}}}]}')
  end)

  it("tells an operator's arguments from a map", function()
    stage('{"$set":{"bag":{"$mergeObjects":[{"$ifNull":["$bag",{}]},{"1":3}]}}}')
    stage('{"$set":{"bag":{"$cond":[{"$in":["$a",[1,2]]},{"1":3},"$bag"]}}}')
    stage('{"$set":{"quests":{"$concatArrays":["$quests",[{"steps":{"1":3}}]]}}}')
    stage('{"$project":{"bag":{"$arrayElemAt":["$bags",0]}}}')
  end)

  it("needs the order of a sort, which JSON has too", function()
    local keys = { a = 1, b = 1 }
    for _, unordered in ipairs { { ["$sort"] = keys }, { ["$fill"] = { sortBy = keys } } } do
      local _, message = core.encode_query({ pipeline = { unordered } }, layout)
      assert.matches("occ.ordered", message)
    end
    local pipeline = values.from_json('[{"$sort":{"b":1,"a":-1}}]')
    local sent = core.decode(assert(core.encode_query({ pipeline = pipeline }, layout)))
    assert.equal(values.to_json(pipeline), values.to_json(sent.pipeline))
    pipeline[1]["$sort"].c = 1
    assert.is_nil(core.encode_query({ pipeline = pipeline }, layout))
  end)
end)

describe("an update", function()
  it("follows int_keys through placeholders", function()
    encodes('{"$set":{"quests.$.steps":{"1":3},"quests.$[].steps":{"1":3}}}')
    encodes('{"$set":{"quests.$[e]":{"steps":{"1":3}},"quests.$[e].steps":{"1001":3}}}')
    encodes('{"$pullAll":{"none":[],"quests":[{"steps":{"1":3}}]}}')
  end)

  it("stores a field named pipeline as any other", function()
    encodes('{"$set":{"a":[{"$match":{"bag":[3]}}],"pipeline":{}}}')
  end)
end)
