-- How often a writer chooses each operation, and on which collections.
--
-- To add one, write `function(writer, collection)` and give it a line here. It journals each call
-- with `writer:begin` and `writer:finish`; the checker's rules then cover any write that appends
-- its call's id to `ids`. spec.soak.journal lists what else a call can say.
local Writer = require "spec.soak.writers.writer"
local bank = require "spec.soak.writers.bank"
local layout = require "spec.soak.layout"
local lists = require "spec.soak.writers.lists"
local sabotage = require "spec.soak.writers.sabotage"
local updates = require "spec.soak.writers.updates"

local mix = {}

local having = layout.having
local ANY = layout.choices(function(traits)
  return not traits.bank
end)
local BY_VERSION = layout.choices(function(traits)
  return not traits.bank and not traits.outsiders
end)
local CROWDED = { "plain", "proven" }

-- Bankers are writers of their own, because an abandoned transaction holds its accounts for
-- seconds, and would keep every writer waiting. So are savers, so that a fault finds saves in
-- flight.
local ROLES = {
  lists = {
    { lists.modify, 12, ANY },
    { lists.create, 16, ANY },
    { lists.replace, 6, ANY },
    { lists.once, 6, { "plain", "plain", "proven" } },
    { lists.save, 6, ANY },
    { lists.update_if, 4, BY_VERSION },
    { lists.replace_if, 2, BY_VERSION },
    { lists.find_and_modify_if, 2, BY_VERSION },
    { lists.insert, 2, ANY },
    { lists.from, 2, ANY },
    { lists.decline, 2, ANY },
    { lists.modify_many, 2, ANY },
    { lists.save_many, 2, ANY },
    { lists.delete, 1, having("deletes") },
    { lists.delete_if, 1, having("deletes") },
    { lists.insert_many, 1, ANY },
    { updates.update, 6, ANY },
    { updates.shared, 4, ANY },
    { updates.hot, 2, ANY },
    { updates.create, 3, ANY },
    { updates.first, 3, ANY },
    { updates.many, 3, ANY },
    { updates.delete, 1, having("deletes") },
    { updates.delete_many, 1, having("deletes") },
    { lists.outsider, 2, having("outsiders") },
  },
  -- Calls that can share a command, so that one fault strikes many of them.
  crowd = {
    { lists.create, 24, CROWDED },
    { lists.save, 4, CROWDED },
    { updates.shared, 8, CROWDED },
    { updates.hot, 8, CROWDED },
    { lists.update_if, 1, CROWDED },
    { lists.insert, 1, CROWDED },
  },
  -- Documents come and go, so that a write which was refused would often land a moment later.
  churn = {
    { lists.insert, 3, having("deletes") },
    { lists.create, 3, having("deletes") },
    { updates.create, 3, having("deletes") },
    { updates.update, 3, having("deletes") },
    { updates.shared, 3, having("deletes") },
    { updates.first, 2, having("deletes") },
    { lists.save, 2, having("deletes") },
    { lists.update_if, 1, having("deletes") },
    { lists.insert_many, 1, having("deletes") },
    { lists.delete, 5, having("deletes") },
    { lists.delete_if, 3, having("deletes") },
    { updates.delete, 3, having("deletes") },
  },
  -- On a slow machine, a saver that made no documents could find none to save for seconds.
  saves = { { lists.save, 3, ANY }, { lists.save_many, 1, ANY }, { lists.create, 1, ANY } },
  bank = {
    { bank.transact, 4, having("bank") },
    { bank.pay, 3, having("bank") },
    { bank.save_atomically, 2, having("bank") },
    { bank.audit, 1, having("bank") },
  },
}

-- A list of functions of a writer, to pick from. `role` is a key of ROLES.
function mix.operations(role, settings)
  local operations, sabotaged = {}, settings.sabotage
  role = role == "lists" and settings.churn and "churn" or role
  local entries = sabotage[sabotaged] and { { sabotage[sabotaged], 1, { "plain" } } } or ROLES[role]
  for _, entry in ipairs(entries) do
    for _ = 1, entry[2] do
      operations[#operations + 1] = function(writer)
        entry[1](writer, Writer.pick(entry[3]))
      end
    end
  end
  return operations
end

return mix
