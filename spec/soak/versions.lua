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

-- A counter starts anywhere, and then counts the writes of the library, but not those of another
-- program. When a later save learns that a doubted write was not applied, it stores both ids in one
-- write.
local function check_count(check, life)
  local least, most = -math.huge, math.huge
  for place, id in ipairs(life.ids) do
    local version, call = tonumber(life.versions[place] or ""), (check.claims[id] or {}).call or {}
    local may_share = call.follows
      and call.follows == life.ids[place - 1]
      and not life.versions[place - 1]
    least, most = least + ((call.raw or may_share) and 0 or 1), most + (call.raw and 0 or 1)
    if version and (version < least or version > most) then
      return complain(check, life, place, "is at version %.0f, not %.0f", version, most)
    end
    least, most = version or least, version or most
  end
end

local function check_distinct(check, life, grows)
  local used, last = {}, ""
  for place in ipairs(life.ids) do
    local version = life.versions[place]
    if version then
      if used[version] then
        complain(check, life, place, "repeats the version %s", version)
      elseif grows and (#version < #last or #version == #last and version < last) then
        complain(check, life, place, "went back from version %s to %s", last, version)
      end
      used[version], last = true, version
    end
  end
end

-- `owners` has the document that each version of a key belongs to.
local function check_unshared(check, life, owners)
  for place in ipairs(life.ids) do
    local name = life.versions[place]
      and ("%s %s %s"):format(life.collection, life.key, life.versions[place])
    if name and (owners[name] or life) ~= life then
      return complain(
        check,
        life,
        place,
        "has the version %s of another document of its key",
        life.versions[place]
      )
    elseif name then
      owners[name] = life
    end
  end
end

function versions.check(check)
  local owners = {}
  for _, life in ipairs(check.lives.all) do
    if life.doc then
      versions.note(check, life, #life.ids, sighting.version(life.doc.version))
    end
    local kind = layout.COLLECTIONS[life.collection].version
    if kind then
      check_distinct(check, life, kind.type ~= "uuid")
    else
      check_count(check, life)
    end
    check_unshared(check, life, owners)
  end
end

return versions
