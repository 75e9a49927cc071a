-- The rule `version`: each state of a document has one version, and no other state has it.
local layout = require "spec.soak.layout"
local sighting = require "spec.soak.sighting"

local versions = {}

local function complain(check, life, place, format, ...)
  local text = format:format(...)
  check:violation("version", "%s %s with %d ids %s", life.collection, life.key, place, text)
end

-- Notes that a document had `version`, which may be nil, when it had `place` ids.
function versions.note(check, life, place, version)
  local known = life.versions[place]
  if known and version and known ~= version then
    complain(check, life, place, "was at both %s and %s", known, version)
  end
  life.versions[place] = known or version
end

-- The default counter counts the writes of the library, and not those of another program. When a
-- later save learns that a doubted write was not applied, it stores both ids in one write.
local function check_count(check, life)
  local least, most = 0, 0
  for place, id in ipairs(life.ids) do
    local version, call = tonumber(life.versions[place] or ""), (check.claims[id] or {}).call or {}
    local may_share = call.part and call.op:find("_again$") and not life.versions[place - 1]
    least, most = least + ((call.raw or may_share) and 0 or 1), most + (call.raw and 0 or 1)
    if version and (version < least or version > most) then
      return complain(check, life, place, "is at version %d, not %d", version, most)
    end
    least, most = version or least, version or most
  end
end

-- `used` has the versions of the key's other documents too.
local function check_fresh(check, life, used, grows)
  local last = ""
  for place in ipairs(life.ids) do
    local version = life.versions[place]
    if version then
      local name = ("%s %s %s"):format(life.collection, life.key, version)
      if used[name] then
        complain(check, life, place, "repeats the version %s", version)
      elseif grows and (#version < #last or #version == #last and version < last) then
        complain(check, life, place, "went back from version %s to %s", last, version)
      end
      used[name], last = true, version
    end
  end
end

function versions.check(check)
  local used = {}
  for _, life in ipairs(check.lives.all) do
    if life.doc then
      versions.note(check, life, #life.ids, sighting.version(life.doc.version))
    end
    local kind = layout.COLLECTIONS[life.collection].version
    if kind then
      check_fresh(check, life, used, kind.type ~= "uuid")
    else
      check_count(check, life)
    end
  end
end

return versions
