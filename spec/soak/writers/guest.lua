-- A process that one fault brings, for the accounts in its settings. See spec.soak.incidents.
local Writer = require "spec.soak.writers.writer"
local bank = require "spec.soak.writers.bank"
local clock = require "spec.support.clock"
local lists = require "spec.soak.writers.lists"
local locks = require "spec.soak.locks"
local occ = require "mongo_occ"
local updates = require "spec.soak.writers.updates"

local settings = assert(occ.from_json(arg[1]))
math.randomseed(settings.seed)

local writer = Writer.new(settings, settings.name, clock.now)
local roles = {}

function roles.doomed()
  settings.timeout = 6
  while true do
    bank.transact(writer, settings.collection)
  end
end

-- Tries one kind of write until it has written each account, or that is well overdue.
function roles.heir()
  local operation = Writer.pick { bank.transact, lists.create, updates.create }
  local keys, gives_up = settings.keys, clock.now() + locks.LIMIT + 2
  for _ = 1, #keys do
    repeat
      operation(writer, settings.collection)
    until writer.last_outcome == "ok" or clock.now() > gives_up
    table.insert(keys, table.remove(keys, 1))
  end
end

roles[settings.role]()
writer.client:close()
