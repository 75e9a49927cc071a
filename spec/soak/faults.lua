-- The faults. Each takes the stage and the fleet, strikes, and returns when the next may follow.
local Stage = require "spec.soak.stage"
local clock = require "spec.support.clock"
local layout = require "spec.soak.layout"
local occ = require "mongo_occ"

local faults = {}

local WRITES = { "update", "insert", "delete", "findAndModify", "bulkWrite", "commitTransaction" }
local TARGETS = {
  WRITES,
  WRITES,
  WRITES,
  { "insert" },
  { "delete", "findAndModify" },
  { "commitTransaction" },
  { "find" },
}

local function pick(list)
  return list[math.random(#list)]
end

local function between(least, most)
  return least + math.random() * (most - least)
end

-- Faults that strike single commands come in bursts, with calm between them. The driver shuns a
-- server for half a second after each, so a steady rain of them would be one long outage.
local function burst(strikes, length)
  return function(stage)
    stage:outage(function()
      for _ = 1, length do
        pick(strikes)(stage)
      end
      if stage.proxy then
        clock.sleep(0.1)
        stage.proxy:heal()
      end
    end)
  end
end

local function through_proxy(fault, most)
  return function(stage)
    stage.proxy:inject(fault, { commands = pick(TARGETS), times = math.random(most) })
    clock.sleep(0.04)
  end
end

local cut_request = through_proxy("cut_request", 3)
local cut_reply = through_proxy("cut_reply", 3)
local swallow_reply = through_proxy("swallow_reply", 1)

-- Some arrive while their caller is still settling them, some long after it has given up.
local function late_request(stage)
  local fault = pick { "late_request", "late_request", "hold_request" }
  local delay = pick { 0.005, 0.02, 0.1, 0.5, 2, 8 }
  stage.proxy:inject(fault, { commands = WRITES, delay = delay })
  stage:delay(delay + 1)
end

faults.network =
  burst({ cut_request, cut_reply, cut_reply, late_request, late_request, swallow_reply }, 20)

faults.break_stream = burst({
  function(stage)
    local fault = pick { "cut_request", "cut_reply", "cut_reply", "swallow_reply" }
    stage.proxy:inject(fault, { commands = { "feed" } })
    clock.sleep(0.1)
  end,
}, 8)

function faults.lost_reply(stage)
  stage.proxy:inject("cut_reply", { commands = WRITES })
end

-- Loses a reply, and then refuses every connection, so that the resend finds no server.
function faults.blackout(stage)
  stage:outage(function()
    local seconds = between(0.2, 1.5)
    stage.proxy:inject("cut_reply", { commands = WRITES, refuse = seconds })
    clock.sleep(seconds + 0.2)
    stage.proxy:heal()
  end)
end

local function fail_command(stage, name, data)
  data.appName = layout.APP_NAME
  local before = stage.fail_point(stage.server, "failCommand", { times = math.random(3) }, data)
  clock.sleep(0.04)
  stage:count(name, stage.fail_point(stage.server, "failCommand", "off") - before)
end

-- Elections, shutdowns, time-outs and network errors; then two codes that promise nothing.
local CODES = { 10107, 13435, 189, 11602, 91, 11600, 262, 50, 6, 89, 9001, 1, 8 }
local CONCERN_CODES = { 64, 91, 189, 11602, 100 }

local function labels()
  return math.random() < 0.5 and { "RetryableWriteError" } or nil
end

local function command_error(stage)
  local data = { failCommands = pick(TARGETS), errorCode = pick(CODES), errorLabels = labels() }
  fail_command(stage, "command_error", data)
end

local function write_concern_error(stage)
  local concern = { code = pick(CONCERN_CODES), errmsg = "injected" }
  local data = { failCommands = WRITES, writeConcernError = concern, errorLabels = labels() }
  fail_command(stage, "write_concern_error", data)
end

local function closed_connection(stage)
  fail_command(stage, "closed_connection", { failCommands = pick(TARGETS), closeConnection = true })
end

local function stalled_command(stage)
  local milliseconds = pick { 50, 400, 1000 }
  stage:delay(milliseconds / 1000 + 1)
  local data = { failCommands = WRITES, blockConnection = true, blockTimeMS = milliseconds }
  fail_command(stage, "stalled_command", data)
end

faults.errors = burst({
  command_error,
  command_error,
  write_concern_error,
  write_concern_error,
  closed_connection,
  stalled_command,
}, 14)

local function outage(name, action)
  faults[name] = function(stage)
    stage:count(name)
    stage:outage(function()
      action(stage.server)
    end)
  end
end

outage("restart", function(server)
  server:stop()
  Stage.restart_in_next_second(server)
end)

outage("crash", function(server)
  server:kill()
  Stage.restart_in_next_second(server)
end)

outage("step_down", function(server)
  (server.shards and pick(server.shards) or server):step_down()
end)

-- Requests are held until their calls have ended, and an election has made the server forget all
-- that it had only in memory.
function faults.held_across_election(stage)
  local began = clock.now()
  stage:outage(function()
    stage.proxy:inject("late_request", { commands = WRITES, fraction = 0.3, times = 30 })
    clock.sleep(0.7)
    stage.proxy:heal()
  end)
  clock.sleep(between(1, 2))
  faults.step_down(stage)
  stage.proxy:release()
  stage:delay(1, began)
end

-- Requests arrive while the replies to their repeats are on their way back.
function faults.crossing_copies(stage)
  stage:delay(2.5)
  stage:outage(function()
    for _ = 1, 4 do
      local late = { commands = WRITES, fraction = 0.1, times = 4, delay = between(0.05, 1) }
      stage.proxy:inject("late_request", late)
    end
    stage.proxy:inject("hold_reply", { commands = WRITES, fraction = 0.5, delay = 0.4 })
    clock.sleep(1.2)
    stage.proxy:heal()
  end)
end

-- Codes on which mongos repeats a write at once, and then errors for that repeat. After the code of
-- an election it would first wait for the shard's next heartbeat.
local PASSING_CODES, REPEAT_CODES = { 134, 262 }, { 407, 402, 317 }

-- A shard applies writes and answers with a passing write concern error. mongos repeats them, those
-- repeats fail, and mongos reports only that.
function faults.failed_repeat(stage)
  local shard = pick(stage.server.shards)
  local function fail_writes(how, value)
    local data = { failCommands = WRITES, failInternalCommands = true, appName = layout.APP_NAME }
    data[how], data.errorLabels = value, { "RetryableWriteError" }
    return stage.fail_point(shard, "failCommand", "alwaysOn", data)
  end
  stage:outage(function()
    -- The first replies wait here, so that their repeats meet the second error.
    stage.fail_point(shard, "waitAfterCommandFinishesExecution", "alwaysOn", { commands = WRITES })
    local before =
      fail_writes("writeConcernError", { code = pick(PASSING_CODES), errmsg = "injected" })
    clock.sleep(0.1)
    stage:count("failed_repeat", fail_writes("errorCode", pick(REPEAT_CODES)) - before)
    stage.fail_point(shard, "waitAfterCommandFinishesExecution", "off")
    clock.sleep(0.3)
    stage.fail_point(shard, "failCommand", "off")
  end)
end

function faults.kill_primary(stage)
  local node = stage.server:primary()
  stage:count("kill_primary")
  stage:outage(function()
    node:kill()
  end)
  stage.configure(node:restart())
  stage.server:ready()
end

-- It wakes after its successor's election, with requests waiting that it takes for its own.
function faults.freeze_primary(stage)
  local node = stage.server:primary()
  stage:count("freeze_primary")
  stage:outage(function()
    node:freeze()
    stage.server:primary()
  end)
  clock.sleep(between(0, 3))
  stage:outage(function()
    node:thaw()
    stage.server:ready()
  end)
end

-- Long enough for the checker to judge how the writers recover.
local CALM = 7.5

function faults.calm()
  clock.sleep(CALM)
end

-- `split(set, primary)` cuts links, and returns the nodes that can still take writes. Where it
-- returns none, the outage lasts until the heal.
local function partition(name, lengths, split)
  faults[name] = function(stage)
    local set, began = stage.server, clock.now()
    local function heal()
      set:heal()
      stage:delay(1, began)
    end
    stage:count(name)
    stage:outage(function()
      stage.majority = split(set, set:primary())
      if not stage.majority then
        clock.sleep(pick(lengths))
        heal()
      end
    end)
    if stage.majority then
      clock.sleep(pick(lengths))
      stage.majority = nil
      stage:outage(heal)
    end
  end
end

local function depose(set, primary)
  set:isolate(primary)
  set:replace(primary)
  return set:others(primary)
end

-- Clients reach both primaries. The old one takes their writes, which are rolled back.
partition("isolate_primary", { 0.3, 2, CALM }, depose)

-- Clients reach only the old primary.
partition("strand_clients", { 0.3, 1, 3 }, function(set, primary)
  for _, node in ipairs(set:others(primary)) do
    set:silence(node)
  end
  depose(set, primary)
end)

partition("silence_primary", { 1, CALM }, function(set, primary)
  set:silence(primary)
  return depose(set, primary)
end)

partition("silence_secondary", { 1, 3 }, function(set, primary)
  local node = pick(set:others(primary))
  set:silence(node)
  set:isolate(node)
  return set:others(node)
end)

partition("silence_clients", { 0.1, 1, 3 }, function(set)
  for _, node in ipairs(set.nodes) do
    set:silence(node)
  end
end)

-- At the end of a move the chunk's old shard takes no writes, and logs for how long. Anything under
-- a second is left off the record, since calls must outlast that.
local function note_blocked_writes(stage, donor)
  local ended, seconds
  local pattern = '"%$date":"([^"]+)"[^\n]-"Finished critical section"[^\n]-"durationMillis":(%d+)'
  for line in donor:log():gmatch("[^\n]+") do
    if line:find("Finished critical section", 1, true) then
      local date, milliseconds = line:match(pattern)
      ended, seconds = occ.date(date).ms / 1000, milliseconds / 1000
    end
  end
  if seconds >= 1 then
    table.insert(stage.outages, { from = ended - seconds, to = ended })
  end
end

function faults.move_chunk(stage)
  local namespace = layout.DATABASE .. "." .. pick(layout.choices())
  stage.moved = stage.moved or {}
  local shard = stage.moved[namespace] and "shard2" or "shard1"
  -- A move can lose to a transaction or to the clean-up of the last one, and is then not counted.
  if
    stage.server:admin("moveChunk", namespace, "find", { zone = layout.MIDDLE_ZONE }, "to", shard)
  then
    stage.moved[namespace] = not stage.moved[namespace]
    stage:count("move_chunk")
    note_blocked_writes(stage, stage.server.shards[shard == "shard1" and 2 or 1].nodes[1])
  end
end

function faults.kill_writer(stage, fleet)
  stage:count("kill_writer")
  fleet:replace_one()
end

function faults.freeze_server(stage, fleet)
  stage:count("freeze_server")
  fleet:freeze_one()
end

function faults.retire_server(stage, fleet)
  stage:count("retire_server")
  fleet:retire_one()
end

-- Cuts every connection, sometimes for long enough that all leases expire.
function faults.cut_off(stage)
  stage:count("cut_off")
  stage:outage(function()
    local seconds = pick { 0.05, 0.3, 2 }
    stage.proxy:refuse(seconds)
    clock.sleep(seconds)
  end)
end

return faults
