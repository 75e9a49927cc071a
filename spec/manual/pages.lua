-- Reads the manual's pages: their blocks of code, links and headings.
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"

local pages = {}

local FENCED = "\n```(%a*)\n(.-\n)```"

-- A block is a file if its first line is a comment with the file's name.
local function file_name(code)
  return code:match("^%-%- ([%w_]+%.lua)\n")
    or code:match("^%-%- (config)\n")
    or code:match("^# (nginx%.conf)\n")
end

-- Where a block of Lua can run, by the names that it uses.
local function place_of(code)
  code = code:gsub("%-%-[^\n]*", "")
  return code:find("%f[%w]ngx%.") and "nginx"
    or (code:find("%f[%w]skynet%.") or code:find("%f[%w]db%.players")) and "skynet"
    or code:find("\nit%(") and "busted"
    or "lua"
end

-- As GitHub makes them.
local function anchor(heading)
  return (heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-"))
end

-- `programs` has the page's Lua for each place, joined in order. `files` has its files by name,
-- and `sessions` its console blocks.
function pages.read(path)
  local text = "\n" .. assert(scratch.read(process.path(path)), path)
  local page = { path = path, text = text, programs = {}, files = {}, sessions = {} }
  for language, code in text:gmatch(FENCED) do
    if file_name(code) then
      page.files[file_name(code)] = code
    elseif language == "lua" then
      page.programs[place_of(code)] = (page.programs[place_of(code)] or "") .. code
    elseif language == "console" then
      table.insert(page.sessions, code)
    end
  end

  local prose = text:gsub(FENCED, "")
  page.links, page.anchors = {}, {}
  for target in prose:gmatch("%]%(([^)%s]+)%)") do
    table.insert(page.links, target)
  end
  for heading in prose:gmatch("\n#+ ([^\n]+)") do
    page.anchors[anchor(heading)] = true
  end
  return page
end

function pages.all()
  local all = {}
  local paths = "README.md CHANGELOG.md docs/*.md examples/*/*.md bench/*.md spec/soak/*.md"
  local listing = assert(io.popen('cd "$OCC_ROOT" && ls ' .. paths))
  for path in listing:lines() do
    all[#all + 1] = pages.read(path)
  end
  listing:close()
  return all
end

return pages
