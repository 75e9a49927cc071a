-- A writer in an nginx worker. Its callers share one client, so their `modify` calls combine.
-- luacheck: read globals ngx
local Writer = require "spec.soak.writers.writer"
local mix = require "spec.soak.writers.mix"
local occ = require "mongo_occ"

local CALLERS = { lists = 16, saves = 6, bank = 1 }
local CROWD, CROWD_SLOTS = { crowd = 96 }, 64
local KILLED_SHARE = 0.01

local function now()
  ngx.update_time()
  return ngx.now()
end

-- Ends an operation at whatever point it has reached, as nginx does when an HTTP client hangs up.
local function run_and_kill(writer, operation)
  local begun = {}
  local watched = setmetatable({}, { __index = writer, __newindex = writer })
  rawset(watched, "begin", function(_, call, timeout)
    begun[#begun + 1] = call
    return writer:begin(call, timeout)
  end)
  local thread = ngx.thread.spawn(operation, watched)
  ngx.sleep(math.random(20) / 1000)
  ngx.thread.kill(thread)
  for _, call in ipairs(begun) do
    if not call.ended then
      writer:finish(call, { kind = "killed" })
    end
  end
end

local function caller(writer, role)
  local operations = mix.operations(role, writer.settings)
  while not writer:is_stopped() do
    local operation = Writer.pick(operations)
    if math.random() < KILLED_SHARE then
      run_and_kill(writer, operation)
    else
      operation(writer)
    end
    ngx.sleep(math.random(10) / 1000)
  end
end

local function work(_, settings)
  math.randomseed(settings.seed + ngx.worker.id())
  local name = settings.name .. "-" .. ngx.worker.id()
  local writer, threads = Writer.new(settings, name, now), {}
  writer.slots = settings.crowd and CROWD_SLOTS
  for role, count in pairs(settings.crowd and CROWD or CALLERS) do
    for _ = 1, (role ~= "bank" or settings.bank) and count or 0 do
      threads[#threads + 1] = ngx.thread.spawn(caller, writer, role)
    end
  end
  local status = assert(io.open(settings.directory .. "/" .. name .. ".status", "w"))
  while not writer:is_stopped() do
    ngx.sleep(0.2)
    status:write("combined ", writer.client:stats().combined, "\n")
    status:flush()
  end
  for _, thread in ipairs(threads) do
    assert(ngx.thread.wait(thread))
  end
  status:write("done\n")
  status:close()
end

-- For init_worker_by_lua.
return function()
  assert(ngx.timer.at(0, work, assert(occ.from_json(os.getenv("SOAK_SETTINGS")))))
end
