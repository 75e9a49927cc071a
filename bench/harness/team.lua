-- The writers of one contender, which add gold in a database of their own: either processes that
-- share one document, or callers in one process that have a document each.
--
-- They last for the whole benchmark, so start-up and compilation stay out of the figures. A process
-- prints "ready" and its version, and then obeys each line "START STOP CALLERS" on its input.
-- Caller n calls on player n from START, and begins no call after STOP (times since the epoch).
-- Then the process prints its successes before STOP, all its successes, its failures, its retries,
-- and its slowest call in seconds.
local clock = require "spec.support.clock"
local documents = require "bench.harness.documents"
local options = require "bench.harness.options"
local process = require "spec.support.process"
local report = require "bench.harness.report"
local scope = require "spec.support.scope"
local scratch = require "spec.support.scratch"
local shell = require "spec.support.shell"

local Team = {}
Team.__index = Team

-- Time for an order to reach every writer before any starts.
local NOTICE = 0.03

local function spawn(contender, uri, pipe)
  shell.line(shell.quote { "mkfifo", pipe })
  local orders = assert(io.open(pipe, "r+"))
  orders:setvbuf("no")
  scope.defer(function()
    orders:close()
  end)
  local command = { "sh", "-c", 'exec "$@" <"$0"', pipe }
  for _, words in ipairs { contender.command, { uri }, contender.arguments } do
    for _, word in ipairs(words) do
      command[#command + 1] = word
    end
  end
  return { child = process.spawn(command), orders = orders, heard = 0 }
end

local function next_line(writer)
  local function probe()
    return writer.child:stdout():match("^(.-)\n", writer.heard + 1) or writer.child:status()
  end
  local line = clock.poll(probe, 180)
  if type(line) ~= "string" then
    writer.child:fail("did not answer")
  end
  writer.heard = writer.heard + #line + 1
  return line
end

local function assemble(contender, database, processes, callers)
  local self = setmetatable({
    name = contender.name,
    only_reads = contender.only_reads,
    database = database,
    callers = callers,
    successes = 0,
  }, Team)
  local pipes = scratch.directory("orders")
  for i = 1, processes do
    self[i] = spawn(contender, database.uri, pipes .. "/" .. i)
  end
  for _, writer in ipairs(self) do
    report.version(assert(next_line(writer):match("^ready (.+)")))
  end
  self:run(options.size(1, 0.2))
  if (callers or processes) > 1 then
    self:run(options.size(0.5, 0.2), 1)
  end
  return self
end

-- Starts `size` processes on `player`, a small one by default, and warms them up.
function Team.start(setup, contender, size, player)
  local database = setup:database()
  -- The check counts steps from 1, and the loop in C reads 32 bits.
  local players = database.client:collection("players", { version = { start = 1 } })
  assert(players:insert(player or documents.player()))
  return assemble(contender, database, size)
end

-- Starts one process with `size` callers, and warms it up. `make(id)` may give their players.
function Team.of_callers(setup, contender, size, make)
  return assemble(contender, setup:database():fill(size, make), 1, size)
end

-- Runs `count` of the writers, or all. Gives `rate`, `failures`, `retries` (for each success) and
-- `slowest` (in milliseconds).
function Team:run(seconds, count)
  local processes, callers = count or #self, 1
  if self.callers then
    processes, callers = 1, count or self.callers
  end
  local start = clock.now() + NOTICE
  for i = 1, processes do
    self[i].orders:write(("%.6f %.6f %d\n"):format(start, start + seconds, callers))
  end
  clock.sleep(NOTICE + seconds)

  local in_time, successes, failures, retries, slowest = 0, 0, 0, 0, 0
  for i = 1, processes do
    local next_word = next_line(self[i]):gmatch("%S+")
    in_time = in_time + tonumber(next_word())
    successes = successes + tonumber(next_word())
    failures = failures + tonumber(next_word())
    retries = retries + tonumber(next_word())
    slowest = math.max(slowest, tonumber(next_word()))
  end
  self.successes = self.successes + successes
  self.database:check(self.name, self.only_reads and 0 or self.successes)
  return {
    rate = in_time / seconds,
    failures = failures,
    retries = retries / math.max(successes, 1),
    slowest = slowest * 1000,
  }
end

return Team
