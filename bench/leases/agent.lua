-- A Skynet service that holds one player, and otherwise does nothing.
local documents = require "bench.harness.documents"
local occ = require "mongo_occ"
local skynet = require "skynet"

local players = assert(occ.connect(os.getenv("BENCH_URI"))):collection("players")
local commands, lease = {}, nil

function commands.acquire(id)
  lease = assert(players:acquire(id))
end

function commands.release()
  assert(lease:is_held(), "the lease was not renewed")
  documents.add_gold(lease.doc)
  assert(lease:release())
end

skynet.start(function()
  skynet.dispatch("lua", function(_, _, command, id)
    skynet.retpack(commands[command](id))
  end)
end)
