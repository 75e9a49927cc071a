-- The program behind scripts/soak, which describes its arguments.
local json = require "dkjson"
local report = require "spec.soak.report"
local run = require "spec.soak.run"
local sabotage = require "spec.soak.writers.sabotage"
local scenarios = require "spec.soak.scenarios"
local scratch = require "spec.support.scratch"
local sighting = require "spec.soak.sighting"

local function refuse(format, ...)
  io.stderr:write("soak: ", format:format(...), "; see scripts/soak --help\n")
  os.exit(2)
end

local function whole_number(text)
  return text:find("^%d+$") and #text <= 5 and tonumber(text)
end

local VALUES = {
  ["--seconds"] = { "a whole number up to 99999", whole_number },
  ["--seed"] = { "a whole number up to 99999", whole_number },
  ["--sabotage"] = {
    "guard, retry, slip, fence, undo or token",
    function(text)
      return (sabotage[text] or text == "fence" or text == "undo" or text == "token") and text
    end,
  },
  ["--keep"] = {
    "a directory that exists",
    function(text)
      local directory = io.open(text .. "/.")
      return directory and directory:close() and text
    end,
  },
}

local function find_scenario(name)
  for _, scenario in ipairs(scenarios) do
    if scenario.name == name then
      return scenario
    end
  end
  refuse("there is no scenario or option named %s", name)
end

local function read_arguments(words)
  local options, chosen = { seconds = 100, seed = 1, nginx = true }, {}
  while words[1] do
    local word = table.remove(words, 1)
    local name, attached = word:match("^(%-%-%a+)=(.*)$")
    local rule = VALUES[name or word]
    if rule then
      name = name or word
      options[name:sub(3)] = rule[2](attached or table.remove(words, 1) or "?")
        or refuse("%s takes %s", name, rule[1])
    elseif word == "--no-nginx" then
      options.nginx = false
    elseif word == "--crowd" then
      options.crowd = true
    else
      chosen[#chosen + 1] = find_scenario(word)
    end
  end
  return options, chosen[1] and chosen or scenarios
end

local function show(text)
  io.stderr:write(("\r%-70s\r"):format(text))
end

local function play(scenario, options)
  show(scenario.name .. ": starting servers")
  function options.progress(seconds, tally, faults)
    local line = "%s: %.0f of %d s, %d operations, %d faults"
    show(line:format(scenario.name, seconds, options.seconds, tally.operations, faults))
  end
  local result = run.scenario(scenario, options)
  if not result.tally.outcomes.ok then
    table.insert(result.violations, { rule = "idle", message = "no operation succeeded" })
  end
  show("")
  print(report.scenario(result))
  io.stdout:flush()
  if options.keep and result.violations[1] then
    for _, call in ipairs(result.history.calls) do
      local writer = call.writer
      call.writer = { killed = writer.killed, retired = writer.retired, halts = writer.halts }
    end
    for _, docs in pairs(result.history.stored) do
      for _, doc in pairs(docs) do
        doc.version = sighting.version(doc.version)
      end
    end
    local kept = { violations = result.violations, history = result.history }
    scratch.write(("%s/%s.json"):format(options.keep, scenario.name), json.encode(kept))
    for i, log in ipairs(result.logs or {}) do
      scratch.write(("%s/%s-%d.log"):format(options.keep, scenario.name, i), log)
    end
  end
  return result
end

local options, chosen = read_arguments { ... }
local operations, faults, violations, shares = 0, 0, 0, {}
for _, scenario in ipairs(chosen) do
  local result = play(scenario, options)
  operations, faults = operations + result.tally.operations, faults + report.sum(result.faults)
  violations = violations + #result.violations
  for name, count in pairs(result.tally.shares) do
    shares[name] = (shares[name] or 0) + count
  end
end
local summary = "seed %d: %d operations, %d faults, %d violations"
print(summary:format(options.seed, operations, faults, violations))
print(report.shares(shares))
scratch.remove()
os.exit(violations == 0 and 0 or 1)
