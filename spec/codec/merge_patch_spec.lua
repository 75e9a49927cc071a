local check = require "spec.codec.support.check"
local occ = require "mongo_occ"

local PLAIN = { plain = true }

local function parse(text, int_keys)
  return (assert(occ.from_json(text, { plain = true, int_keys = int_keys })))
end

-- Kilobytes that `work` allocates, whether or not they are garbage afterwards.
local function allocated(work)
  collectgarbage("stop")
  local before = collectgarbage("count")
  local finished, problem = pcall(work)
  local after = collectgarbage("count")
  collectgarbage("restart")
  assert(finished, problem)
  return after - before
end

-- Appendix A of RFC 7396: the target, the patch and the result.
local EXAMPLES = {
  { '{"a":"b"}', '{"a":"c"}', '{"a":"c"}' },
  { '{"a":"b"}', '{"b":"c"}', '{"a":"b","b":"c"}' },
  { '{"a":"b"}', '{"a":null}', "{}" },
  { '{"a":"b","b":"c"}', '{"a":null}', '{"b":"c"}' },
  { '{"a":["b"]}', '{"a":"c"}', '{"a":"c"}' },
  { '{"a":"c"}', '{"a":["b"]}', '{"a":["b"]}' },
  { '{"a":{"b":"c"}}', '{"a":{"b":"d","c":null}}', '{"a":{"b":"d"}}' },
  { '{"a":[{"b":"c"}]}', '{"a":[1]}', '{"a":[1]}' },
  { '["a","b"]', '["c","d"]', '["c","d"]' },
  { '{"a":"b"}', '["c"]', '["c"]' },
  { '{"a":"foo"}', "null", "null" },
  { '{"a":"foo"}', '"bar"', '"bar"' },
  { '{"e":null}', '{"a":1}', '{"e":null,"a":1}' },
  { "[1,2]", '{"a":"b","c":null}', '{"a":"b"}' },
  { "{}", '{"a":{"bb":{"ccc":null}}}', '{"a":{"bb":{}}}' },
}

describe("merge_patch", function()
  it("gives the result of each example of RFC 7396 in a field", function()
    for _, example in ipairs(EXAMPLES) do
      local doc = parse('{"v":' .. example[1] .. "}")
      assert(occ.merge_patch(doc, parse('{"v":' .. example[2] .. "}")))
      local expected = example[3] == "null" and "{}" or '{"v":' .. example[3] .. "}"
      assert.equal(expected, occ.to_json(doc, PLAIN))
    end
  end)

  it("gives that result at the top too, or refuses what it cannot do in place", function()
    for _, example in ipairs(EXAMPLES) do
      local doc, patch = parse(example[1]), occ.from_json(example[2], PLAIN)
      if example[1]:find("^{") and example[2]:find("^{") then
        assert.equal(example[3], occ.to_json(occ.merge_patch(doc, patch), PLAIN))
      elseif patch then
        check.invalid({ "list" }, occ.merge_patch(doc, patch))
        assert.equal(example[1], occ.to_json(doc, PLAIN))
      end
    end
    check.invalid({ "table that holds it" }, occ.merge_patch(parse("[]"), parse("{}")))
    check.invalid({ "table that holds it" }, occ.merge_patch({ 1, 2 }, { a = 1 }))
  end)

  it("finds integer keys, whichever side was read with int_keys", function()
    local stored, body = '{"bag":{"1":5,"2":6,"02":7}}', '{"bag":{"1":null,"2":8}}'
    local doc = occ.merge_patch(parse(stored, { "bag" }), parse(body))
    assert.same({ [2] = 8, ["02"] = 7 }, doc.bag)
    doc = occ.merge_patch(parse(stored), parse(body, { "bag" }))
    assert.same({ ["2"] = 8, ["02"] = 7 }, doc.bag)
  end)

  it("does not copy a long key for each object under it", function()
    local inner = {}
    for i = 1, 1000 do
      inner[i] = ('"k%d":{}'):format(i)
    end
    local long = ("x"):rep(100000)
    local doc, patch = {}, parse(('{"%s":{%s}}'):format(long, table.concat(inner, ",")))
    local kilobytes = allocated(function()
      assert(occ.merge_patch(doc, patch))
    end)
    assert.is_true(kilobytes < 5000, kilobytes)
    assert.same({}, doc[long].k1000)
  end)

  it("refuses at once a patch that no document could hold", function()
    local cyclic, listed, deep, doubling = {}, {}, {}, {}
    cyclic.a, cyclic.b, listed.list = cyclic, cyclic, { listed }
    for _ = 1, 10000 do
      deep = { a = deep }
    end
    for _ = 1, 60 do
      doubling = { a = doubling, b = doubling }
    end
    local words = { [cyclic] = "cycle", [listed] = "cycle", [deep] = "deeper", [doubling] = "MiB" }
    for patch, word in pairs(words) do
      local doc = { a = 1 }
      local kilobytes = allocated(function()
        check.invalid({ word }, occ.merge_patch(doc, patch))
      end)
      assert.is_true(kilobytes < 1000, kilobytes)
      assert.same({ a = 1 }, doc)
    end
  end)

  it("gives each place its own copy of an object that is in the patch twice", function()
    local twice = { n = 1 }
    local doc = assert(occ.merge_patch({}, { a = twice, b = twice }))
    doc.a.n = 2
    assert.same({ a = { n = 2 }, b = { n = 1 } }, doc)
  end)
end)
