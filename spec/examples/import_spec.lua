local db = require "spec.support.db"
local occ = require "mongo_occ"
local process = require "spec.support.process"

describe("examples/import.lua", function()
  local t

  -- Returns its status, its output, and its progress and errors.
  local function import(text)
    local command = { process.path("examples/import.lua"), t.name }
    local child = process.lua(command, { env = { MONGODB_URI = t.uri }, stdin = text })
    return child:wait(), child:stdout(), child:stderr()
  end

  local function numbered(count)
    local lines = {}
    for i = 1, count do
      lines[i] = ('{"_id":%d}'):format(i)
    end
    return lines
  end

  before_each(function()
    t = db.open()
  end)

  local function first_version(id)
    return assert(t:all({ _id = id, version = { ["$gte"] = 1e13, ["$lte"] = 9e13 } })[1]).version
  end

  it("reads a file from Windows, with blank lines and no last newline", function()
    local first = '{"_id":1,"at":{"$date":"2024-03-01T10:00:00+01:00"}}'
    local status, output = import("\239\187\191" .. first .. '\r\n\r\n{"_id":2,"name":"Zoë"}')
    assert.same({ 0, t.name .. ": 2 imported, 0 refused\n" }, { status, output })
    assert.same({
      { _id = 1, at = occ.date("2024-03-01T09:00:00Z"), version = first_version(1) },
      { _id = 2, name = "Zoë", version = first_version(2) },
    }, t:all())
  end)

  it("reports bad lines by number, in order, and keeps the rest", function()
    t:command("create", t.name, "validator", { price = { ["$not"] = { ["$lt"] = 0 } } })
    local lines = numbered(1200)
    lines[2], lines[3], lines[4] = '{"_id":1,"late":true}', '{"_id":', ""
    lines[500], lines[501], lines[1200] = '[{"a":1}]', '{"price":-1}', '{"version":7}'
    local status, output, progress = import(table.concat(lines, "\n"))
    assert.same({ 1, "500 lines\r1000 lines\r1200 lines\r" }, { status, progress })
    local expected = {
      "^line 2: %C+ exists",
      "line 3: the JSON is refused: %C+",
      "line 500: a list%C+",
      "line 501: %C+ validation%C*",
      'line 1200: %C+"version"%C+',
      t.name .. ": 1194 imported, 5 refused\n$",
    }
    assert.matches(table.concat(expected, "\n"), output)
    assert.equal(1194, #t:all())
    assert.same({ _id = 1, version = first_version(1) }, t:stored(1))
  end)

  it("takes nothing from an ordinary JSON file", function()
    for _, text in ipairs { '[\n{"a":1},\n{"a":2}\n]', '[{"a":1}]', '{\n"a":[\n{"b":1}\n]}' } do
      local status, _, errors = import(text)
      assert.equal(2, status)
      assert.matches("not JSON Lines", errors)
    end
    assert.same({}, t:all())
  end)

  it("stops at a failure that is no line's fault, and can be run again", function()
    local text = table.concat(numbered(1200), "\n")
    local heal = t:fail_command({ failCommands = { "insert" }, errorCode = 13 }, { skip = 1 })
    local status, output, errors = import(text)
    assert.same({ 2, "" }, { status, output })
    assert.matches("stopped: lines 501 to 1000 ", errors)
    heal()
    assert.matches("700 imported, 500 refused", (select(2, import(text))))
    assert.equal(1200, #t:all())
  end)
end)
