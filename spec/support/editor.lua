-- What an editor shows for a user's files: lua-language-server, with one directory as its library.
--
--   editor.warnings({ ["main.lua"] = code }, directory)   --> { "main.lua:4 undefined-field" }
local json = require "dkjson"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"

local editor = {}

local LAUNCH = [[
source scripts/lib/common.sh
source scripts/lib/install.sh
need_lua_linters
exec lua-language-server "$@"]]

function editor.warnings(files, library)
  local project, output = scratch.directory("project"), scratch.directory("diagnosis")
  for name, code in pairs(files) do
    scratch.write(project .. "/" .. name, code)
  end
  local settings = { ["workspace.library"] = { library }, ["diagnostics.globals"] = { "ngx" } }
  scratch.write(project .. "/.luarc.json", json.encode(settings))

  local child = process.spawn({
    "bash",
    "-c",
    LAUNCH,
    "editor",
    "--check=" .. project,
    "--checklevel=Warning",
    "--check_out_path=" .. output .. "/check.json",
    "--logpath=" .. output,
    "--metapath=" .. output,
  }, { cwd = process.path(".") })
  child:wait(300)
  local report = scratch.read(output .. "/check.json") or child:fail("wrote no report")

  local warnings = {}
  for uri, problems in pairs(json.decode(report)) do
    for _, problem in ipairs(problems) do
      local line = problem.range.start.line + 1
      warnings[#warnings + 1] = ("%s:%d %s"):format(uri:match("[^/]+$"), line, problem.code)
    end
  end
  table.sort(warnings)
  return warnings
end

return editor
