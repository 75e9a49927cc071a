-- Moves each player's `gold` into `wallet.gold`, in a collection of any size that has no versions
-- yet, while another program goes on writing to it and knows nothing of versions.
--
--   MONGODB_URI=mongodb://127.0.0.1/game lua examples/migrate.lua [collection]
--
-- Stop it at any moment: the next run resumes. A run after a finished one starts again, and takes
-- in the gold that the other program has paid since.
--
-- A player who is online is leased, and is left as it is. So first deploy a game that calls
-- `migrate(lease.doc)` after each `acquire`.
local occ = require "mongo_occ"

local BATCH = 1000

local name = arg[1] or "players"
local client = assert(occ.connect(os.getenv("MONGODB_URI") or "mongodb://127.0.0.1/game"))
local players = client:collection(name)
local migrations = client:collection("migrations")

-- It changes nothing the second time, so a batch that was cut short can be repeated.
local function migrate(player)
  if player.gold then
    player.wallet = player.wallet or {}
    player.wallet.gold = (player.wallet.gold or 0) + player.gold
    player.gold = nil
  end
end

-- Returns whether the player is online.
local function migrate_again(id)
  local done, message, failure = players:modify(id, migrate)
  assert(done or failure.kind == "not_found" or failure.kind == "leased", message)
  return not done and failure.kind == "leased"
end

-- The scan has read the documents, so only those that have changed since are read again. Returns
-- how many players were online.
local function save(batch)
  local saved, message, failure = players:save_many(batch)
  assert(saved or failure.kind == "partial", message)
  local online = 0
  for i, problem in ipairs(saved and {} or failure.items) do
    if problem and (problem.kind == "leased" or migrate_again(batch[i]._id)) then
      online = online + 1
    end
  end
  return online
end

local progress = assert(migrations:modify(name .. ".wallet", function() end, { create = {} }))
local total = assert(client:command { count = name }).n
progress.done, progress.online = progress.done or 0, progress.online or 0

local function finish_batch(batch)
  progress.online = progress.online + save(batch)
  progress.after, progress.done = batch[#batch]._id, progress.done + #batch
  assert(migrations:save(progress)) -- A second runner would conflict here, and stop.
  io.write(("\r%s: %d of about %d"):format(name, progress.done, total))
  io.flush()
end

local batch = {}
for player in players:scan({ gold = { ["$exists"] = true } }, { after = progress.after }) do
  migrate(player)
  batch[#batch + 1] = player
  if #batch == BATCH then
    finish_batch(batch)
    batch = {}
  end
end
if #batch > 0 then
  finish_batch(batch)
end

assert(migrations:delete_if(progress._id, progress.version))
print(("\n%s: migrated %d documents"):format(name, progress.done - progress.online))
if progress.online > 0 then
  print(
    ("%d were online, and are left for their next login or the next run"):format(progress.online)
  )
end
client:close()
