-- What a journal keeps of a returned document: one word, which is enough to place it in a history.
local sighting = {}

-- A version as text. Of two numbers, dates or timestamps, the later is longer or sorts later. It is
-- empty where the version is not known, which timestamp(0, 0) also says.
function sighting.version(version)
  if type(version) ~= "userdata" then
    return version and ("%.0f"):format(version) or ""
  elseif version.type == "date" then
    return ("%.0f"):format(version.ms)
  elseif version.type == "timestamp" then
    return version.t == 0 and "" or ("%d%010d"):format(version.t, version.i)
  end
  return tostring(version)
end

function sighting.format(doc)
  local ids, version = doc.ids, sighting.version(doc.version)
  return table.concat({ #ids, ids[1], ids[#ids - 1] or "", ids[#ids], version }, ",")
end

-- `place` is the number of ids. `origin`, the first, tells a document from others of its key.
function sighting.parse(word)
  local place, origin, previous, last, version = word:match("^(%d+),(.*),(.*),(.*),(.*)$")
  return {
    place = tonumber(place),
    origin = origin,
    previous = previous,
    last = last,
    version = version ~= "" and version or nil,
  }
end

-- Whether a document with these ids has been through the state that was seen.
function sighting.fits(seen, ids)
  return ids[seen.place] == seen.last and (ids[seen.place - 1] or "") == seen.previous
end

return sighting
