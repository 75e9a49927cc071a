-- Runs the benchmarks that the command line names. Each is a file in bench/, run in its own scope.
local clock = require "spec.support.clock"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local scope = require "spec.support.scope"
local scratch = require "spec.support.scratch"
local shell = require "spec.support.shell"

local USUAL = {
  "one_writer",
  "save",
  "contention",
  "few_callers",
  "many_callers",
  "updates",
  "hot_transactions",
  "scopes",
  "held_reads",
  "safe_reads",
  "large_document",
  "codec",
  "nginx_in_flight",
  "nginx_hot_document",
  "nginx_reads",
  "save_many",
  "insert_many",
  "job_queue",
  "batch_growth",
  "batch_pauses",
  "similar_documents",
  "size_growth",
  "waiter_growth",
  "lease_hand_over",
  "lease_renewal",
  "lease_changes",
  "waiters",
}
local LONG = {
  "against_release",
  "once",
  "throughput",
  "caller_throughput",
  "million_requests",
  "million_documents",
  "million_cursor",
  "online_players",
  "skynet_idle_agents",
}

local function list(file)
  file:write("By default: ", table.concat(USUAL, " "), "\n")
  file:write("Only by name: ", table.concat(LONG, " "), "\n")
end

local function check_names()
  local known = {}
  for _, names in ipairs { USUAL, LONG } do
    for _, name in ipairs(names) do
      known[name] = true
    end
  end
  for _, name in ipairs(options.names) do
    if not known[name] then
      io.stderr:write(("bench: there is no benchmark '%s'\n"):format(name))
      list(io.stderr)
      os.exit(2)
    end
  end
end

local function describe_machine()
  local model = (scratch.read("/proc/cpuinfo") or ""):match("model name%s*: ([^\n]+)")
  report.version(("%s cores of %s"):format(shell.line("nproc"), model or shell.line("uname -m")))
  report.version(jit and jit.version or _VERSION)
  if options.quick then
    report.note("This was a quick run: its figures mean nothing.")
  end
end

-- A benchmark that breaks does not cost the others their results.
local function run(name)
  local began = clock.now()
  scope.open()
  local ok, problem =
    xpcall(assert(loadfile(shell.path("bench/" .. name .. ".lua"))), debug.traceback)
  scope.close()
  collectgarbage()
  if not ok then
    io.stderr:write(problem, "\n")
    report.note(("**%s broke**: %s"):format(name, problem:match("[^\n]*")))
  end
  return ok, clock.now() - began
end

options.read { ... }
check_names()
if options.list then
  return list(io.stdout)
end

io.stdout:setvbuf("line")
describe_machine()
report.open()
local status, times = 0, {}
for i, name in ipairs(#options.names > 0 and options.names or USUAL) do
  local ok, seconds = run(name)
  status, times[i] = ok and status or 1, ("%s %.0f s"):format(name, seconds)
end
report.close()
io.stderr:write("\nTook: ", table.concat(times, ", "), "\n")
scratch.remove()
os.exit(status)
