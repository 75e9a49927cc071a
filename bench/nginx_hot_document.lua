-- 64 connections that change one document through one nginx worker.
local Setup = require "bench.harness.setup"
local Site = require "bench.harness.site"
local Team = require "bench.harness.team"
local contenders = require "bench.harness.contenders"
local options = require "bench.harness.options"
local report = require "bench.harness.report"
local rounds = require "bench.harness.rounds"

local CONNECTIONS = 64

local setup = Setup.start("replica-set")
local combining, colliding = Site.start(setup, {}), Site.start(setup, { combine = false })
local writer = Team.start(setup, contenders.modify(), 1)
combining:load("/modify", CONNECTIONS, 1)
colliding:load("/modify", CONNECTIONS, 1)

local function loading(site, connections)
  return function(seconds)
    return site:load("/modify", connections, seconds)
  end
end

local function alone(seconds)
  return writer:run(seconds)
end

local cases = {
  { run = loading(combining, CONNECTIONS) },
  { run = alone, name = "one writer alone", target = 30 },
  { run = loading(combining, 1), name = "one connection alone" },
  { run = loading(colliding, CONNECTIONS), name = "`combine = false`" },
}
local results = rounds.run(3, cases, function(case)
  return case.run(options.duration(2))
end)

for i = 2, #cases do
  report.row {
    work = ("nginx: %d connections on one document, %s"):format(CONNECTIONS, setup.name),
    unit = "/s",
    ours = results[cases[1]].rate,
    against = cases[i].name,
    theirs = results[cases[i]].rate,
    at_least = cases[i].target,
  }
end
