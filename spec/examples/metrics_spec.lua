-- examples/openresty/metrics.lua, in nginx.
if os.getenv("OCC_RUNTIME") ~= "jit" then
  return
end

local clock = require "spec.support.clock"
local db = require "spec.support.db"
local nginx = require "spec.support.nginx"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"
local start_example = require "spec.examples.nginx_example"

-- The value of each series. Every line must be a comment or a sample.
local function scrape(server)
  local response, samples = server:get("/metrics"), {}
  assert.matches("^text/plain; version=0.0.4", response.headers["content-type"])
  for line in response.body:gmatch("(.-)\n") do
    local series, value = line:match("^mongo_occ_([%l_]+{.*}) (%S+)$")
    assert(line:find("^# [HT]") or tonumber(value) and not samples[series], line)
    samples[series or "#"] = tonumber(value)
  end
  return samples
end

describe("/metrics", function()
  it("counts the example's calls, with no key among the labels, and logs slow ones", function()
    local t = db.open()
    local server = start_example(t.server:uri(db.unique_name(), { appName = t.app_name }))
    local ada = { headers = { Authorization = "Bearer secret-of-ada" } }
    local id = ("ab"):rep(12)
    assert.equal(404, server:get("/orders/" .. id, ada).status)
    t:fail_command { failCommands = { "find" }, blockConnection = true, blockTimeMS = 520 }
    assert.equal(404, server:get("/orders/" .. id, ada).status)

    local samples, labels = scrape(server), '{call="get",collection="orders"'
    assert.equal(2, samples["call_seconds_count" .. labels .. "}"])
    assert.equal(2, samples["call_seconds_bucket" .. labels .. ',le="+Inf"}'])
    assert.is_true(samples["call_seconds_bucket" .. labels .. ',le="0.5"}'] < 2)
    assert.is_true(samples["call_seconds_sum" .. labels .. "}"] > 0.5)
    assert.equal(2, samples["failures_total" .. labels .. ',kind="not_found"}'])
    assert.not_matches(id, server:get("/metrics").body)
    assert.matches('slow call: [%d.]+ s, 1 attempts, not_found: {[^\n]*"' .. id, server:log())
  end)

  it("sums over the workers, and escapes its labels", function()
    local t = db.open()
    local server = nginx.start {
      workers = 3,
      env = { URI = t.uri .. "&maxConnecting=2" },
      http = "lua_shared_dict metrics 1m;",
      files = { ["metrics.lua"] = scratch.read(process.path("examples/openresty/metrics.lua")) },
      init = [[
        local client = require("mongo_occ").connect(os.getenv "URI", {
          on_call = require("metrics").record,
        })
        package.loaded.coll = client:collection 'a"b\\c\nd'
      ]],
      init_worker = [[
        ngx.timer.at(0, function()
          for _ = 1, 20 do
            assert(require("coll"):update(1, { ["$inc"] = { n = 1 } }, { create = {} }))
          end
          ngx.log(ngx.NOTICE, "finished")
        end)
      ]],
      locations = { ["/metrics"] = [[require("metrics").serve()]] },
    }
    clock.wait_until("the workers", function()
      return select(2, server:log():gsub("finished", "")) == 3
    end)
    assert.equal(
      60,
      scrape(server)[ [[call_seconds_count{call="update",collection="a\"b\\c\nd"}]] ]
    )
    assert.equal(
      1,
      select(2, server:log():gsub('%[error%][^\n]*mongo_occ: the option "maxConnecting"', ""))
    )
  end)
end)
