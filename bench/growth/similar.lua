-- Usage: similar.lua URI. Saves every player three times, and prints the processor time of one
-- save in each pass, in microseconds.
local documents = require "bench.harness.documents"
local occ = require "mongo_occ"

local players = assert(occ.connect(arg[1], { timeout = 300 })):collection("players")
local docs = assert(players:find {})

for _ = 1, 3 do
  for _, doc in ipairs(docs) do
    documents.add_gold(doc)
  end
  local began = os.clock()
  assert(players:save_many(docs))
  print((os.clock() - began) / #docs * 1e6)
end
