-- Which commands the proxy breaks, and its record of what it saw and did.
local rules = { recording = true }

local FAULTS = {
  cut_request = true,
  cut_reply = true,
  swallow_reply = true,
  late_request = true,
  hold_request = true,
  hold_reply = true,
}
local FIELDS = {
  commands = true,
  copies = true,
  skip = true,
  times = true,
  fraction = true,
  delay = true,
  refuse = true,
}
local HOUSEKEEPING =
  { hello = true, isMaster = true, ismaster = true, endSessions = true, warden = true, feed = true }

local active, commands, counts, tickets = {}, {}, { total = 0 }, {}

function rules.add(fault, rule)
  assert(FAULTS[fault], "the proxy has no fault named " .. tostring(fault))
  for field in pairs(rule) do
    assert(FIELDS[field], "a proxy rule has no field named " .. field)
  end
  if rule.commands then
    rule.names = {}
    for _, name in ipairs(rule.commands) do
      rule.names[name] = true
    end
  end
  rule.fault, rule.skip = fault, rule.skip or 0
  rule.times = rule.times or rule.fraction and math.huge or 1
  active[#active + 1] = rule
end

function rules.clear()
  active = {}
end

local function covers(rule, name)
  if rule.names then
    return rule.names[name]
  end
  return not HOUSEKEEPING[name]
end

local function fires(rule)
  rule.skip = rule.skip - 1
  return rule.skip < 0 and rule.times > 0 and math.random() < (rule.fraction or 1)
end

function rules.count(fault)
  counts[fault] = (counts[fault] or 0) + 1
  counts.total = counts.total + 1
end

-- Notes a command, and returns the rule that breaks it, if any.
function rules.judge(name, size, ticket)
  local verdict, is_copy = nil, tickets[ticket]
  if ticket and rules.recording then
    tickets[ticket] = true
  end
  for _, rule in ipairs(active) do
    if covers(rule, name) and not (is_copy and rule.copies == false) and fires(rule) then
      verdict, rule.times = rule, rule.times - 1
      rules.count(rule.fault)
      break
    end
  end
  if rules.recording and not HOUSEKEEPING[name] then
    commands[#commands + 1] =
      { name = name, size = size, is_copy = is_copy, fault = verdict and verdict.fault }
  end
  return verdict
end

function rules.take_commands()
  local taken = commands
  commands = {}
  return taken
end

function rules.faults()
  return counts
end

return rules
