-- Usage: in_luv.lua URI WORK SHARING. A writer whose callers are coroutines under luv.
local caller = require "bench.writers.caller"
local loop = require "bench.harness.loop"
local serve = require "bench.writers.serve"

local call = caller(arg[1], "luv", arg[2], arg[3])
serve("luv on libuv " .. require("luv").version_string(), call, loop)
