local db = require "spec.support.db"
local process = require "spec.support.process"

local WRITER = [[
  local uri, name, writer, appends, create = ...
  local client = assert(require("mongo_occ").connect(uri, { timeout = 60 }))
  local coll = client:collection(name, { version = { start = 1 } })
  for n = 1, tonumber(appends) do
    assert(coll:modify("shared", function(doc)
      table.insert(doc.log, writer .. "." .. n)
    end, { create = create == "true" and { log = {} } or nil }))
  end
]]

-- Races real processes, and checks that every append is stored exactly once.
local function race(t, writers, appends, create)
  local children, expected = {}, {}
  for writer = 1, writers do
    local arguments = { t.uri, t.name, tostring(writer), tostring(appends), tostring(create) }
    children[writer] = process.lua_source(WRITER, arguments)
    for n = 1, appends do
      expected[#expected + 1] = writer .. "." .. n
    end
  end
  for _, child in ipairs(children) do
    child:finish()
  end
  local stored = t:all()
  table.sort(expected)
  table.sort(stored[1].log)
  assert.same({ { _id = "shared", log = expected, version = writers * appends } }, stored)
end

describe("racing processes", function()
  it("lose none of the appends of 32 writers", function()
    local t = db.open()
    t:put { _id = "shared", log = {}, version = 0 }
    race(t, 32, 20)
  end)

  it("all land on a document with no version", function()
    local t = db.open()
    t:put { _id = "shared", log = {} }
    race(t, 8, 1)
  end)

  it("create one document between them", function()
    race(db.open(), 8, 1, true)
  end)
end)
