-- Runs one scenario: starts servers and writers, deals faults, and has the result checked.
local Fleet = require "spec.soak.fleet"
local Stage = require "spec.soak.stage"
local checker = require "spec.soak.checker"
local clock = require "spec.support.clock"
local faults = require "spec.soak.faults"
local incidents = require "spec.soak.incidents"
local layout = require "spec.soak.layout"
local report = require "spec.soak.report"
local scope = require "spec.support.scope"

local run = {}

local function shuffled_deck(counts)
  local names, deck = {}, {}
  for name in pairs(counts) do
    names[#names + 1] = name
  end
  table.sort(names) -- The same seed must deal the same cards.
  for _, name in ipairs(names) do
    for _ = 1, counts[name] do
      table.insert(deck, math.random(#deck + 1), name)
    end
  end
  return deck
end

local function deal_faults(scenario, options, stage, fleet)
  local began, deck, shown = clock.now(), {}, 0
  while clock.now() - began < options.seconds do
    clock.sleep(2 * scenario.pause * math.random())
    deck = deck[1] and deck or shuffled_deck(scenario.faults)
    local strike = { fault = table.remove(deck), from = clock.now() }
    local deal = faults[strike.fault] or incidents[strike.fault]
    deal(stage, fleet)
    strike.to = clock.now()
    table.insert(stage.strikes, strike)
    if options.progress and clock.now() - shown >= math.max(1, #fleet.calls / 10000) then
      shown = clock.now()
      options.progress(shown - began, report.tally(fleet:collect()), report.sum(stage:faults()))
    end
  end
end

local function play(scenario, options)
  local stage = Stage.open(scenario, options.seed)
  local fleet = (scenario.fleet or Fleet).start {
    uri = stage:uri(scenario.uri),
    seed = options.seed,
    nginx = options.nginx,
    crowd = options.crowd,
    sabotage = options.sabotage,
    bank = scenario.bank,
    churn = scenario.churn,
    standalone = not stage.server.nodes,
    shard_key = scenario.shard_key,
  }
  math.randomseed(options.seed)
  deal_faults(scenario, options, stage, fleet)
  local stopped = clock.now()
  fleet:stop()
  stage:settle()

  local history = {
    calls = fleet:collect(),
    stored = {},
    slips = stage:documents(layout.SLIPS),
    outages = stage.outages,
    delays = stage.delays,
    locks = stage.locks,
    strikes = stage.strikes,
    stopped = stopped,
  }
  history.standalone, history.routed = not stage.server.nodes, stage.server.mongos ~= nil
  for collection in pairs(layout.COLLECTIONS) do
    history.stored[collection] = stage:documents(collection)
  end
  if fleet.inspect then
    fleet:inspect(stage, history)
  end
  local result = (scenario.checker or checker).check(history)
  result.name, result.history, result.combined = scenario.name, history, fleet:combined()
  result.tally, result.faults = report.tally(history.calls), stage:faults()
  result.logs = options.keep and result.violations[1] and stage:logs()
  return result
end

-- Options: seconds, seed, nginx, crowd, sabotage, keep, and progress(seconds, tally, faults).
-- Returns the checker's result, with `name`, `history`, `tally`, `faults` and `combined`; with
-- `keep` and a violation, also the servers' `logs`.
function run.scenario(scenario, options)
  scope.open()
  local ok, result = xpcall(function()
    return play(scenario, options)
  end, debug.traceback)
  scope.close()
  return ok and result or error(result, 0)
end

return run
