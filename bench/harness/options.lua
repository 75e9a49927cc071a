-- The command line, which scripts/bench describes, as one table for every benchmark.
local options = {
  names = {},
  backoffs = {},
  baseline_backoff = { 0.02, 0.5 },
  writers = 32,
  release = "112d3ef",
}

local function refuse(message)
  io.stderr:write("bench: ", message, "; see --help\n")
  os.exit(2)
end

local function positive(text)
  local number = tonumber(text)
  return number and number > 0 and number or nil
end

local function count(text)
  return text:find("^%d+$") and positive(text)
end

local function backoff(text)
  local base, cap = text:match("^([%d.]+),([%d.]+)$")
  base, cap = tonumber(base or ""), tonumber(cap or "")
  return base and cap and { base, cap }
end

local BASELINES = { c = true, pymongo = true, mongoose = true, ["lua-mongo"] = true, none = true }
local SETUPS = { ["replica-set"] = true, standalone = true, ["standalone-w1"] = true }

local function baselines(text)
  local chosen = {}
  for name in text:lower():gmatch("[^,]+") do
    if not BASELINES[name] then
      return nil
    end
    chosen[name] = true
  end
  return chosen
end

local function setup(text)
  return SETUPS[text] and text
end

local SWITCHES = { ["--quick"] = true, ["--list"] = true, ["--chart"] = true }
local READERS = {
  ["--rounds"] = count,
  ["--seconds"] = positive,
  ["--writers"] = count,
  ["--baselines"] = baselines,
  ["--setup"] = setup,
  ["--release"] = tostring,
  ["--backoff"] = backoff,
  ["--baseline-backoff"] = backoff,
}

local function set(flag, text)
  local value = READERS[flag](text) or refuse(("%s cannot take '%s'"):format(flag, text))
  if flag == "--backoff" then
    table.insert(options.backoffs, value)
  else
    options[flag:sub(3):gsub("-", "_")] = value
  end
end

function options.read(words)
  while #words > 0 do
    local word = table.remove(words, 1)
    local flag, text = word:match("^(%-%-[^=]+)=(.*)$")
    if SWITCHES[word] then
      options[word:sub(3)] = true
    elseif READERS[flag or word] then
      set(flag or word, text or table.remove(words, 1) or "")
    elseif word:find("^%-") then
      refuse("there is no option " .. word .. " in this place")
    else
      table.insert(options.names, (word:gsub("-", "_")))
    end
  end
end

-- `full`, or `quick` in a quick run.
function options.size(full, quick)
  return options.quick and quick or full
end

-- How long a contender runs in one round.
function options.duration(seconds)
  return options.seconds or options.size(seconds, math.min(1, seconds / 2))
end

return options
