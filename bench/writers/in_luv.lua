-- Usage: in_luv.lua URI WORK. A writer whose callers are coroutines under luv.
local caller = require "bench.writers.caller"
local loop = require "bench.harness.loop"
local serve = require "bench.writers.serve"

serve("luv on libuv " .. require("luv").version_string(), caller(arg[1], "luv", arg[2]), loop)
