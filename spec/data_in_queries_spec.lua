-- A table that came from JSON, BSON or a read is a value wherever a query holds it.
local db = require "spec.support.db"
local occ = require "mongo_occ"

local function plain(text)
  return assert(occ.from_json(text, { plain = true }))
end

local function extended(text)
  return assert(occ.from_json(text))
end

local SOURCES = {
  ["plain JSON"] = plain,
  ["Extended JSON"] = extended,
  BSON = function(text)
    return assert(occ.decode(occ.encode { v = plain(text) })).v
  end,
  ["a packed table"] = function(text)
    return assert(occ.unpack(occ.pack(plain(text))))
  end,
  ["a plain copy"] = function(text)
    return assert(occ.to_plain(plain(text)))
  end,
}

local ANY = '{"$ne":""}'

describe("in a query,", function()
  local t, users

  local function ids(docs, message)
    local list = {}
    for i, doc in ipairs(assert(docs, message)) do
      list[i] = doc._id
    end
    table.sort(list)
    return list
  end

  local function refused(text, ...)
    assert.matches(text, db.fails("invalid", ...).message, 1, true)
  end

  setup(function()
    t = db.open()
    users = t.coll
  end)

  before_each(function()
    assert(users:delete_many(occ.ALL))
    t:put(
      { _id = 1, password = "a", tags = { "x", "y" }, bag = { { id = 1 } }, version = 1 },
      { _id = 2, password = "b", tags = { "y" }, bag = { { id = 2 } }, version = 1 },
      { _id = 3, password = { ["$ne"] = "" }, token = occ.null, version = 1 }
    )
  end)

  for name, data in pairs(SOURCES) do
    describe("a table from " .. name, function()
      it("is compared, in every call that takes a filter", function()
        local filter = { password = data(ANY) }
        assert.same({ 3 }, ids(users:find(filter)))
        assert.same({ 3 }, ids(users:find { ["$or"] = { { ["$and"] = { filter } } } }))
        assert.same({ 3 }, ids(users:aggregate { { ["$match"] = filter } }))
        assert.same({ 3 }, users:distinct("_id", filter))
        assert.equal(1, users:count(filter))
        assert.equal(3, users:scan(filter)()._id)
        assert.equal(3, t.client:cursor(occ.ordered("find", t.name, "filter", filter))()._id)
        assert.equal(3, users:update_first(filter, { ["$set"] = { a = 1 } })._id)
        assert.equal(1, users:update_many(filter, { ["$set"] = { a = 2 } }))
        assert.equal(0, users:delete_many { _id = data(ANY) })
        assert.equal(1, users:delete_many(filter))
      end)

      it("is one element to $push, $addToSet and $pull", function()
        local wipe = data('{"$each":[],"$slice":0}')
        assert.same({ "x", "y", wipe }, users:update(1, { ["$push"] = { tags = wipe } }).tags)
        assert.same({ "y", wipe }, users:update(2, { ["$addToSet"] = { tags = wipe } }).tags)
        assert.equal(3, #users:update(1, { ["$pull"] = { tags = data(ANY) } }).tags)
        assert.equal(1, #users:update(1, { ["$pull"] = { bag = data("{}") } }).bag)
        assert.same({ "x", "y" }, users:update(1, { ["$pull"] = { tags = wipe } }).tags)
        local opts = { array_filters = { { e = data(ANY) } } }
        assert.same({ "x", "y" }, users:update(1, { ["$set"] = { ["tags.$[e]"] = 0 } }, opts).tags)
      end)

      it("is a literal in a pipeline", function()
        local list, sum = data('["$password"]'), data('{"$concat":["$password"]}')
        local doc = assert(users:update(1, {
          { ["$set"] = { list = list, deep = { sum = sum } } },
          { ["$set"] = data('{"name":"$password"}') },
          { ["$set"] = { tags = { ["$concatArrays"] = { "$tags", list } } } },
        }))
        assert.same({ list, sum, "$password" }, { doc.list, doc.deep.sum, doc.name })
        assert.same({ "x", "y", "$password" }, doc.tags)
        assert.same({}, users:find { ["$expr"] = { ["$in"] = { "$password", list } } })
        local inner = { { ["$match"] = { password = data(ANY) } } }
        assert.same({ 3 }, ids(users:aggregate({ { ["$facet"] = { a = inner } } })[1].a))
        local union = { ["$unionWith"] = { coll = t.name, pipeline = inner } }
        assert.same({ 1, 2, 3, 3 }, ids(users:aggregate { union }))
      end)

      it("is refused where it could only be an operator or a path", function()
        local any, own = data(ANY), "a table of your own"
        refused(own, users:find { tags = { ["$elemMatch"] = any } })
        refused(own, users:find { tags = { ["$all"] = data('[{"$elemMatch":{"$ne":""}}]') } })
        refused(own, users:find { tags = { ["$in"] = { any } } })
        refused(own, users:update(1, { ["$set"] = data('{"tags.$[]":0}') }))
        refused(own, users:update(1, { ["$inc"] = data('{"bag.0.id":1}') }))
        refused(own, users:aggregate { { ["$group"] = data('{"_id":"$password"}') } })
        assert.equal(1, t:stored(1).version)
      end)

      it("is refused where a mismatch would pick more documents", function()
        local any, test = data(ANY), data('{"$eq":["$password","a"]}')
        for _, filter in ipairs {
          { password = { ["$not"] = any } },
          { ["$nor"] = { { password = any } } },
          { ["$nor"] = { { ["$and"] = { { password = any } } } } },
          { bag = { ["$not"] = { ["$elemMatch"] = { id = any } } } },
          { tags = { ["$nin"] = { any } } },
          { ["$expr"] = test },
          { ["$expr"] = { ["$and"] = { test } } },
          { ["$expr"] = { ["$or"] = data('["$absent"]') } },
          { ["$expr"] = { ["$ne"] = { { "$password" }, data('["$password"]') } } },
        } do
          refused("a table of your own", users:delete_many(filter))
        end
        refused("of your own", users:update(1, { ["$pull"] = { tags = { ["$not"] = any } } }))
        local choice = { ["$cond"] = { test, 1, 0 } }
        refused("of your own", users:update(2, { { ["$set"] = { paid = choice } } }))
        assert.equal(3, users:count { version = 1 })
        assert.same({ 1, 2 }, ids(users:find { password = { ["$ne"] = any } }))
        assert.same({ 2, 3 }, ids(users:find { ["$nor"] = { { bag = data('{"id":1}') } } }))
      end)

      it("does its ordinary work", function()
        assert.same({ 1 }, ids(users:find { bag = data('{"id":1}') }))
        assert.same({ 2 }, ids(users:find { bag = { ["$elemMatch"] = data('{"id":2}') } }))
        assert.same({ 1, 2 }, ids(users:find { _id = { ["$in"] = data("[1,2]") } }))
        assert.same({ 2 }, ids(users:find(data('{"bag.id":2}'))))
        assert.same({ a = 1 }, users:update(1, { ["$set"] = data('{"at":{"a":1}}') }).at)
        assert.equal(3, users:aggregate({ { ["$sort"] = data('{"_id":-1}') } })[1]._id)
      end)
    end)
  end

  it("a table that was read is compared", function()
    assert.same({ 3 }, ids(users:find { password = users:get(3).password }))
  end)

  it("a regex from data is compared, unless $regex asks for more", function()
    local body = extended('{"a":{"$regularExpression":{"pattern":".","options":""}}}')
    assert.same({}, users:find { password = body.a })
    assert.same({}, users:find { password = occ.unpack(occ.pack(body)).a })
    refused("$regex", users:find { password = { ["$in"] = { body.a } } })
    refused("$regex", users:delete_many { password = { ["$not"] = body.a } })
    refused("$regex", users:delete_many { ["$nor"] = { { password = body.a } } })
    assert.same({ 3 }, ids(users:find { password = { ["$not"] = { ["$regex"] = body.a } } }))
    assert.same({ 1, 2 }, ids(users:find { password = { ["$regex"] = body.a } }))
    assert.same({ 1, 2 }, ids(users:find { password = occ.regex(".") }))
    assert.same({ 1, 2 }, ids(users:find { password = occ.unpack(occ.pack(occ.regex("."))) }))
  end)

  it("a whole filter, update or pipeline from Extended JSON keeps its operators", function()
    local filter = extended('{"$or":[{"_id":{"$gt":2}},{"password":{"$in":["a"]}}]}')
    assert.same({ 1, 3 }, ids(users:find(filter)))
    assert.same({ 1, 3 }, ids(users:find(occ.unpack(occ.pack(filter)))))
    assert.same({ 1 }, ids(users:find { ["$and"] = { filter, occ.where("tags", "x") } }))
    assert.equal(2, users:count(filter))
    local update = extended('{"$push":{"tags":{"$each":["z"]}},"$inc":{"bag.0.id":1}}')
    assert.same({ "y", "z" }, users:update(2, update).tags)
    assert.equal("b", users:update(2, extended('[{"$set":{"copy":"$password"}}]')).copy)
    assert.equal(3, users:aggregate(extended('[{"$group":{"_id":0,"n":{"$sum":1}}}]'))[1].n)
    assert.same({ "x" }, users:get(1, { fields = extended('{"tags":{"$slice":1}}') }).tags)
  end)

  it("what a program adds to such a filter is a value again", function()
    local filter = extended('{"_id":{"$gt":0}}')
    filter.password = extended(ANY)
    assert.same({ 3 }, ids(users:find(filter)))
  end)

  it("what a program puts in place of a part of such a filter is no operator", function()
    local regex = '{"$regularExpression":{"pattern":".","options":""}}'
    for _, text in ipairs { ANY, '{"$regex":"."}', regex } do
      local body = extended('{"password":' .. text .. "}")
      local filter, listed = extended('{"password":""}'), extended('{"password":{"$in":[""]}}')
      filter.password, listed.password["$in"][1] = body.password, body.password
      for _, template in ipairs { filter, listed } do
        refused("of your own", users:delete_many(template))
        refused("of your own", users:delete_many(occ.unpack(occ.pack(template))))
      end
    end
    local filter = extended('{"_id":{"$gt":1},"password":""}')
    filter.password = plain(ANY)
    assert.same({ 3 }, ids(users:find(filter)))
    filter.password = occ.regex(".")
    assert.same({ 2 }, ids(users:find(filter)))
    local update = extended('[{"$set":{"copy":0}}]')
    update[1]["$set"].copy = extended('{"tags":["$password"]}').tags
    assert.same({ "$password" }, users:update(1, update).copy)
  end)

  it("a stored filter keeps its own operators, and takes none from another document", function()
    local text = '{"_id":{"$lt":3},"password":{"$regularExpression":{"pattern":".","options":""}}}'
    t:put { _id = 4, filter = extended(text) }
    local docs = assert(users:find({ _id = { ["$gt"] = 2 } }, { sort = { _id = 1 } }))
    local filter = docs[2].filter
    assert.same({ 1, 2 }, ids(users:find(filter)))
    assert.same({ 1, 2 }, ids(users:find(occ.unpack(occ.pack(filter)))))
    filter.password = docs[1].password
    refused("of your own", users:find(filter))
  end)

  it("a whole command keeps its variables", function()
    local text = '{"find":"%s","let":{"a":7,"b":"$$a"},"projection":{"n":"$$b"}}'
    assert.equal(7, t.client:cursor(extended(text:format(t.name)))().n)
  end)

  it("a whole filter from plain JSON tests only equality", function()
    assert.same({ 3 }, ids(users:find(plain('{"password":{"$ne":""}}'))))
    assert.same({ 3 }, ids(users:find(plain('{"token":null}'))))
    assert.same({ 3 }, ids(users:find { ["$or"] = plain('[{"password":{"$ne":""}}]') }))
    refused("of your own", users:delete_many { ["$nor"] = plain('[{"token":null}]') })
    refused('"$where"', users:find(plain('{"$where":"true"}')))
    refused('"$or"', users:delete_many(plain('{"$or":[{}]}')))
    local filter = plain('{"tags":"y"}')
    filter._id, filter["$comment"] = { ["$gt"] = 1 }, "the program's own"
    assert.same({ 2 }, ids(users:find(filter)))
  end)

  it("plain JSON is no update, stage or computed field", function()
    refused('"$set"', users:update(1, plain('{"$set":{"admin":true}}')))
    refused("$set", users:update(1, plain('[{"$set":{"admin":true}}]')))
    refused("$unionWith", users:aggregate(plain('[{"$unionWith":"secrets"}]')))
    refused("of your own", users:get(1, { fields = plain('{"name":"$password"}') }))
    refused("of your own", users:find({}, { sort = plain('{"$natural":1}') }))
    assert.equal("a", users:get(1, { fields = plain('{"password":1}') }).password)
  end)

  it("a packed table of the program's own keeps its operators", function()
    local own = { _id = occ.ordered("$gt", 1), tags = { ["$in"] = occ.array { "y" } } }
    assert.same({ 2 }, ids(users:find(occ.unpack(occ.pack(own)))))
  end)

  it("an occ.where stands wherever a filter can", function()
    local a, any = occ.where("password", "a"), occ.where("password", { ["$ne"] = "" })
    assert.same({ 1 }, ids(users:find { ["$and"] = { a, occ.ALL, { tags = "y" } } }))
    assert.same({ 1, 3 }, ids(users:find { ["$or"] = { a, any } }))
    assert.same({ 1, 2 }, ids(users:find { ["$nor"] = { occ.where("token", occ.null) } }))
    assert.same({ 2 }, ids(users:find { bag = { ["$elemMatch"] = occ.where("id", 2) } }))
    local facet = { ["$facet"] = { a = { { ["$match"] = a } } } }
    assert.same({ 1 }, ids(users:aggregate({ facet })[1].a))
    assert.equal(1, t.client:cursor(occ.ordered("find", t.name, "filter", a))()._id)
    local opts = { array_filters = { occ.where("e", "x") } }
    assert.same({ 0, "y" }, users:update(1, { ["$set"] = { ["tags.$[e]"] = 0 } }, opts).tags)
    assert.same({}, users:update(1, { ["$pull"] = { bag = occ.where("id", 1) } }).bag)
    refused("is a marker", users:find { password = a })
    refused('"$and[1].$where"', users:find { ["$and"] = { occ.where("$where", "true") } })
    assert.equal(1, users:delete_many { ["$and"] = { a } })
  end)
end)
