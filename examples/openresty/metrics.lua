-- Counts the library's calls in shared memory, where every worker adds to the same numbers, and
-- serves them in Prometheus's text format. `metrics.record` is the client's `on_call`.
-- It needs `lua_shared_dict metrics 1m;` in nginx.conf.
local occ = require "mongo_occ"

local totals = ngx.shared.metrics

local SLOW = 0.5
local BUCKETS = { 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, math.huge }

local ESCAPES = { ["\\"] = "\\\\", ['"'] = '\\"', ["\n"] = "\\n" }

local function label(name, value)
  return ('%s="%s"'):format(name, (value:gsub('[\\"\n]', ESCAPES)))
end

local function add(family, labels, amount)
  totals:incr(family .. " " .. labels, amount, 0)
end

local function log_slow(event)
  -- A key comes from a request. As JSON it cannot forge a line of the log.
  local about = { call = event.call, collection = event.collection, key = event.key }
  local text = occ.to_json(about, { plain = true }) or event.call .. " " .. (event.collection or "")
  local outcome = event.failure and event.failure.kind or "ok"
  local line = "slow call: %.3f s, %d attempts, %s: %s"
  ngx.log(ngx.WARN, line:format(event.seconds, event.attempts, outcome, text))
end

local metrics = {}

-- A key is never a label: each would make new series, without end.
function metrics.record(event)
  local labels = label("call", event.call) .. "," .. label("collection", event.collection or "")
  local bucket = 1
  while event.seconds > BUCKETS[bucket] do
    bucket = bucket + 1
  end
  add("bucket" .. bucket, labels, 1)
  add("seconds", labels, event.seconds)
  if event.attempts > 1 then
    add("retries", labels, event.attempts - 1)
  end
  if event.failure then
    add("failures", labels .. "," .. label("kind", event.failure.kind), 1)
  end
  if event.seconds >= SLOW and event.call ~= "wait" then -- A long poll is meant to be slow.
    log_slow(event)
  end
end

local function describe(name, kind, help)
  ngx.say("# HELP ", name, " ", help, "\n# TYPE ", name, " ", kind)
end

local function sample(name, labels, value)
  ngx.say(("%s{%s} %.17g"):format(name, labels, value))
end

-- Calls `write(labels, value)` for each series of a family.
local function each(keys, family, write)
  for _, key in ipairs(keys) do
    local labels = key:match("^" .. family .. " (.*)")
    if labels then
      write(labels, totals:get(key) or 0)
    end
  end
end

local function counter(keys, family, help)
  local name = "mongo_occ_" .. family .. "_total"
  describe(name, "counter", help)
  each(keys, family, function(labels, value)
    sample(name, labels, value)
  end)
end

-- Each of Prometheus's buckets includes those below it.
local function histogram(labels, seconds)
  local count = 0
  for i, bound in ipairs(BUCKETS) do
    count = count + (totals:get("bucket" .. i .. " " .. labels) or 0)
    local le = label("le", bound == math.huge and "+Inf" or tostring(bound))
    sample("mongo_occ_call_seconds_bucket", labels .. "," .. le, count)
  end
  sample("mongo_occ_call_seconds_sum", labels, seconds)
  sample("mongo_occ_call_seconds_count", labels, count)
end

function metrics.serve()
  local keys = totals:get_keys(0)
  table.sort(keys)
  ngx.header["Content-Type"] = "text/plain; version=0.0.4; charset=utf-8"
  describe("mongo_occ_call_seconds", "histogram", "How long calls took.")
  each(keys, "seconds", histogram)
  counter(keys, "retries", "Attempts after a call's first.")
  counter(keys, "failures", "Calls that failed.")
end

return metrics
