-- Four workers on one document. Each combines its own callers, and collides with the other three.
if os.getenv("OCC_RUNTIME") ~= "jit" then
  return
end

local app = require "spec.hosts.support.nginx_app"
local suite = require "spec.hosts.support.suite"

local WORKERS = 4

local CROWD = [[
  local callers, seconds, pause, timeout = ({ %s })[ngx.worker.id() + 1], %f, %f, %f
  local tally, ends = ngx.shared.tally, ngx.now() + seconds
  local function change(doc)
    if pause > 0 then ngx.sleep(pause) end
    increment(doc)
  end
  local function call()
    while ngx.now() < ends do
      local doc, _, failure = coll:modify(1, change, { timeout = timeout })
      -- Those that end later have had the document to themselves.
      if failure or ngx.now() < ends then
        tally:incr(doc and ngx.worker.id() or failure.kind, 1, 0)
      end
    end
    callers = callers - 1
    tally:incr("ended", callers == 0 and 1 or 0, 0)
  end
  ngx.timer.at(0, function()
    for _ = 1, callers do ngx.thread.spawn(call) end
  end)
]]

-- The successes of each worker, and the count of calls that were exhausted.
local function race(callers, seconds, pause, timeout)
  local server = app.start(suite.open(), {
    workers = WORKERS,
    http = "lua_shared_dict tally 1m;",
    init_worker = CROWD:format(table.concat(callers, ","), seconds, pause, timeout),
    locations = { ["/tally"] = "ngx.print(ngx.shared.tally:get(ngx.var.args) or 0)" },
  })
  app.await(server, "/tally?ended", tostring(WORKERS))
  assert.same({}, server:errors())
  local successes = {}
  for worker = 1, WORKERS do
    successes[worker] = tonumber(server:get("/tally?" .. worker - 1).body)
  end
  return successes, tonumber(server:get("/tally?exhausted").body)
end

describe("nginx workers that compete for a document", function()
  it("each get a share, though their functions yield", function()
    local successes, exhausted = race({ 32, 32, 32, 32 }, 4, 0.005, 15)
    local total, shown = 0, table.concat(successes, ", ")
    for _, count in ipairs(successes) do
      total = total + count
    end
    assert.equal(0, exhausted)
    assert.is_true(math.min(unpack(successes)) >= total / 20, shown)
  end)

  it("exhaust no call that has a second", function()
    -- nginx spreads its connections as unevenly as this.
    local successes, exhausted = race({ 24, 5, 2, 1 }, 4, 0, 1)
    assert.is_true(math.min(unpack(successes)) > 0)
    assert.equal(0, exhausted)
  end)
end)
