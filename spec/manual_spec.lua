local db = require "spec.support.db"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"
local servers = require "spec.support.servers"

local ROOT = os.getenv("OCC_ROOT")

local function with_database()
  return { env = { MONGODB_URI = servers.shared_replica_set():uri(db.unique_name()) } }
end

describe("the manual", function()
  it("opens with an example that works", function()
    local source = scratch.read(ROOT .. "/README.md"):match("```lua\n(.-)```")
    assert.equal("Sir\t70\t3\n", process.lua_source(source, {}, with_database()):finish())
  end)

  it("shows updates that work", function()
    local source =
      { 'local occ = require "mongo_occ"', 'local client = occ.connect(os.getenv("MONGODB_URI"))' }
    for block in scratch.read(ROOT .. "/docs/updates.md"):gmatch("```lua\n(.-)```") do
      source[#source + 1] = block
    end
    assert.equal(
      "150\t1\ntrue\t170\n0\nfixed\nmail\n1\nname_1\tname\n",
      process.lua_source(table.concat(source, "\n"), {}, with_database()):finish()
    )
  end)

  it("shows a save that merges", function()
    local source = scratch.read(ROOT .. "/docs/memory.md"):match("```lua\n(.-)```")
    local connect = 'local client = require("mongo_occ").connect(os.getenv("MONGODB_URI"))\n'
    assert.equal("570\n", process.lua_source(connect .. source, {}, with_database()):finish())
  end)

  it("prints what its page on reading says", function()
    local blocks, expected = {}, {}
    for block in scratch.read(ROOT .. "/docs/reading.md"):gmatch("```lua\n(.-)```") do
      blocks[#blocks + 1] = block
      for line in block:gmatch("%-%-> (.-\n)") do
        expected[#expected + 1] = line
      end
    end
    local output = process.lua_source(table.concat(blocks), {}, with_database()):finish()
    assert.equal(7, #expected)
    assert.equal(table.concat(expected), (output:gsub("\t", " ")))
  end)

  it("shows a lease", function()
    local source = scratch.read(ROOT .. "/docs/leases.md"):match("```lua\n(.-)```")
    local connect = 'local client = require("mongo_occ").connect(os.getenv("MONGODB_URI"))\n'
    local output = process.lua_source(connect .. source, {}, with_database()):finish()
    assert.equal("released\n105\n", output)
  end)

  it("shows the classic exchange", function()
    assert.equal(
      'stored\t{ "_id" : 1, "version" : 3 }\n'
        .. "update at version 3 gives\t4\n"
        .. "the same update again is a\tconflict\n"
        .. 'findAndModify returns\t{ "_id" : 1, "version" : 4, "colour" : "red" }\n',
      process.lua({ ROOT .. "/examples/classic.lua" }, with_database()):finish()
    )
  end)
end)
