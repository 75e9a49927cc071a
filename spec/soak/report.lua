-- Counts a scenario's calls, and puts its result into words.
local layout = require "spec.soak.layout"

local report = {}

local SHOWN_PER_RULE = 5
-- Calls with shorter timeouts are meant to run out, so `unknown` is counted without them too.
local PATIENT = 2

local function add(counts, name)
  counts[name] = (counts[name] or 0) + 1
end

function report.sum(counts)
  local sum = 0
  for _, count in pairs(counts) do
    sum = sum + count
  end
  return sum
end

local function add_share(shares, call)
  local receipts = layout.COLLECTIONS[call.collection].receipts > 0 and "with" or "without"
  for _, group in ipairs { "all", call.deadline - call.began > PATIENT and "patient" or nil } do
    local name = receipts .. " " .. group
    add(shares, name)
    if call.outcome == "unknown" then
      add(shares, name .. " unknown")
    end
  end
end

-- An operation is one call that writes. Reads and plain commands are not counted, and a batch
-- counts once. Returns their number, their `outcomes`, the `successes` of each kind of operation,
-- and `shares` for `report.shares`.
function report.tally(calls)
  local tally = { operations = 0, outcomes = {}, successes = {}, shares = {} }
  for _, call in ipairs(calls) do
    if call.op ~= "get" and not call.part and not call.raw then
      tally.operations = tally.operations + 1
      add(tally.outcomes, call.outcome or "killed")
      add_share(tally.shares, call)
      if call.outcome == "ok" then
        add(tally.successes, call.op)
      end
    end
  end
  return tally
end

-- Two lines: the share of operations that ended `unknown`, with receipts and without.
function report.shares(shares)
  local function share(name)
    local unknown, all = shares[name .. " unknown"] or 0, shares[name] or 0
    return ("%.2f%% (%d of %d)"):format(100 * unknown / math.max(all, 1), unknown, all)
  end
  local function line(receipts)
    local text = "  unknown %s receipts: %s; with a timeout above %d s: %s"
    return text:format(receipts, share(receipts .. " all"), PATIENT, share(receipts .. " patient"))
  end
  return line("with") .. "\n" .. line("without")
end

local function listed(counts)
  local words = {}
  for name, count in pairs(counts) do
    words[#words + 1] = ("%s %d"):format(name, count)
  end
  table.sort(words)
  return words[1] and table.concat(words, ", ") or "none"
end

-- Rules that a busy machine can break by itself. The short runs among the specs leave them out.
local TIMED = { stuck = true, locked = true, needless = true, unsaved = true, stalled = true }

function report.without_timed_rules(result)
  local kept = {}
  for _, violation in ipairs(result.violations) do
    kept[#kept + 1] = not TIMED[violation.rule] and violation or nil
  end
  result.violations = kept
  return result
end

-- The first few violations of each rule, one on a line.
function report.violations(result)
  local lines, counts = {}, {}
  for _, violation in ipairs(result.violations) do
    add(counts, violation.rule)
    if counts[violation.rule] <= SHOWN_PER_RULE then
      lines[#lines + 1] = ("    %s: %s\n"):format(violation.rule, violation.message)
    end
  end
  return ("  violations: %s\n%s"):format(listed(counts), table.concat(lines))
end

local function remarks(result)
  return {
    "  reasons for unknown: " .. listed(result.doubts),
    ("  changes combined into another's write: %d"):format(result.combined),
    ("  furthest past a deadline: %.3f s"):format(result.overrun),
    ("  heals judged: %d; slowest first answer after one: %.1f s"):format(
      result.recovery.heals,
      result.recovery.slowest
    ),
    result.longest_lock
      and ("  longest lock of a killed process: %.1f s"):format(result.longest_lock),
  }
end

function report.scenario(result)
  return table.concat({
    ("%s: %d operations, %d faults"):format(
      result.name,
      result.tally.operations,
      report.sum(result.faults)
    ),
    "  faults: " .. listed(result.faults),
    "  outcomes: " .. listed(result.tally.outcomes),
    "  successes: " .. listed(result.tally.successes),
    report.shares(result.tally.shares),
    table.concat(result.remarks or remarks(result), "\n"),
    report.violations(result),
  }, "\n")
end

return report
