-- `modify` of one field in a 140 KB document, against reading it and writing all of it back.
local Setup = require "bench.harness.setup"
local contenders = require "bench.harness.contenders"
local documents = require "bench.harness.documents"
local occ = require "mongo_occ"
local race = require "bench.harness.race"

local player = documents.player(1970)
local kilobytes = #assert(occ.encode(player)) / 1000

Setup.each({ "replica-set", "standalone" }, function(setup)
  race {
    work = ("`modify` of one field in %.0f KB"):format(kilobytes),
    setup = setup,
    player = player,
    ours = contenders.modify(),
    baselines = contenders.baselines("lua-mongo", "replace"),
    targets = { ["lua-mongo"] = 2.5 },
  }
end)
