-- Runs the code on every page of the manual, and follows its links.
--
-- A page's ```lua blocks are one program, with `occ`, `uri` and `client` defined. It must end
-- without an error and, if it has `-->` comments, print just what they say. Blocks that use nginx
-- or Skynet run there, apart from the others.
-- A block that starts with a file's name in a comment is a file for the page's ```console blocks,
-- whose commands must print the lines below them.
local db = require "spec.support.db"
local occ = require "mongo_occ"
local options = require "mongo_occ.options"
local pages = require "spec.manual.pages"
local process = require "spec.support.process"
local run = require "spec.manual.run"
local servers = require "spec.support.servers"

local ALL, RUNTIME = pages.all(), os.getenv("OCC_RUNTIME")
local PLACES = { ["lua5.4"] = "lua", curl = "nginx", ["$SKYNET_DIR/skynet"] = "skynet" }
-- An entity tag of a new counter, which differs in each run.
local RANDOM_TAG = '"' .. ("%d"):rep(14) .. '"'

-- nginx and Skynet bring their own Lua, so one runtime's pass is enough for each.
local function it_in(place, name, body)
  if place == "nginx" and RUNTIME ~= "jit" or place == "skynet" and RUNTIME ~= "5.4" then
    return
  elseif place == "skynet" and not os.getenv("SKYNET_DIR") then
    return pending(name .. ": set SKYNET_DIR to a built checkout")
  end
  it(name, body)
end

local function lines(text, pattern)
  local list = {}
  for line in text:gmatch(pattern or "[^\n]+") do
    list[#list + 1] = line:gsub("%s+", " "):gsub(" $", "")
  end
  return list
end

local function replay(session, execute)
  local tags = {}
  for command, shown in session:gmatch("%$ ([^\n]+)\n([^$]*)") do
    local output = execute((command:gsub(RANDOM_TAG, tags)))
    tags[shown:match(RANDOM_TAG) or ""] = output:match(RANDOM_TAG)
    assert.same(lines((shown:gsub(RANDOM_TAG, tags))), lines(output), command)
  end
end

-- The file and the anchor that a link leads to.
local function resolve(page, link)
  local file, anchor = link:match("^([^#]*)#?(.*)$")
  return file == "" and page.path or (page.path:match("^.*/") or "") .. file, anchor
end

for _, page in ipairs(ALL) do
  describe(page.path, function()
    for place, code in pairs(page.programs) do
      it_in(place, "has code that works, in " .. place, function()
        local said, printed = lines(code, "%-%-> ([^\n]*)"), lines(run.program[place](code))
        if #said > 0 then
          assert.same(said, printed)
        end
      end)
    end

    for _, session in ipairs(page.sessions) do
      local place = assert(PLACES[session:match("^%$ (%S+)")], session)
      it_in(place, "has commands that work, in " .. place, function()
        if place == "lua" and page.text:find('require "luv"') and not pcall(require, "luv") then
          return pending("luv is not installed for this runtime")
        end
        replay(session, run.session[place](page.files))
      end)
    end
  end)
end

describe("the manual", function()
  it("has no file that nothing runs", function()
    for _, page in ipairs(ALL) do
      assert.is_true(next(page.files) == nil or #page.sessions > 0, page.path)
    end
  end)

  it("has no broken link", function()
    local broken = {}
    for _, page in ipairs(ALL) do
      for _, link in ipairs(page.links) do
        local path, anchor = resolve(page, link)
        local file = io.open(process.path(path))
        local found = file and file:close() and (anchor == "" or pages.read(path).anchors[anchor])
        if not (found or link:find("^https?:")) then
          broken[#broken + 1] = page.path .. ": " .. link
        end
      end
    end
    assert.same({}, broken)
  end)

  it("has every page that the code names", function()
    local command = "grep -rIhoE 'docs/[a-z-]+[.]md' bench examples lua scripts spec src"
    for path in process.run({ "sh", "-c", command }, { cwd = process.path(".") }):gmatch("%S+") do
      pages.read(path)
    end
  end)

  it("shows every call of a client or a collection in code", function()
    local code, t, missing = "", db.open(), {}
    for _, page in ipairs(ALL) do
      code = code .. (page.programs.lua or "")
    end
    for _, object in ipairs { t.coll, t.client } do
      for name in pairs(getmetatable(object)) do
        if not name:find("^_") and not code:find(":" .. name .. "%f[^%w_]") then
          missing[#missing + 1] = name
        end
      end
    end
    assert.same({}, missing)
  end)
end)

describe("the README's example", function()
  it("prints the same when it runs again", function()
    local code = pages.read("README.md").programs.lua
    local env = { MONGODB_URI = servers.shared_standalone():uri(db.unique_name()) }
    for _ = 1, 2 do
      local printed = process.lua_source(code, {}, { env = env }):finish()
      assert.same({ code:match("%-%-> ([^\n]*)") }, lines(printed))
    end
  end)
end)

describe("the reference", function()
  local text = pages.read("docs/api.md").text

  local function once_each(names, prefix, set)
    for name in pairs(names) do
      set[prefix .. name] = not name:find("^_") and 1 or nil
    end
  end

  local function count(names, pattern, counts)
    for name in names:gmatch(pattern) do
      counts[name] = (counts[name] or 0) + 1
    end
    return counts
  end

  it("has each call once, and no other", function()
    local t, public = db.open(), {}
    local stream = assert(t.coll:watch())
    once_each(occ, "occ.", public)
    once_each(getmetatable(t.client), "client:", public)
    once_each(getmetatable(t.coll), "coll:", public)
    once_each(getmetatable(assert(t.coll:acquire(1, { create = {} }))), "lease:", public)
    once_each(getmetatable(stream), "stream:", public)
    stream:close()
    local calls, listed = text:match("\n## Calls\n(.-)\n## "), {}
    assert.same(public, count(calls, "`(%l+:[%w_]+)", count(calls, "`(occ%.[%w_]+)", listed)))
  end)

  it("has each option once, and no other", function()
    local public, listed = { plain = 1, canonical = 1 }, {} -- values.lua checks these two itself
    for _, rules in pairs(options) do
      once_each(type(rules) == "table" and rules or {}, "", public)
    end
    local section = text:match("\n## Options\n(.-)\n## "):gsub("%b()", "")
    for names in section:gmatch("\n%- ([^:]+):") do
      count(names, "`([%w_]+)`", listed)
    end
    assert.same(public, listed)
  end)
end)

describe("examples/classic.lua", function()
  it("shows the classic exchange", function()
    local env = { MONGODB_URI = servers.shared_replica_set():uri(db.unique_name()) }
    assert.equal(
      'stored\t{ "_id" : 1, "version" : 3 }\n'
        .. "update at version 3 gives\t4\n"
        .. "the same update again is a\tconflict\n"
        .. 'findAndModify returns\t{ "_id" : 1, "version" : 4, "colour" : "red" }\n',
      process.lua({ process.path("examples/classic.lua") }, { env = env }):finish()
    )
  end)
end)
