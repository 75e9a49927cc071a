-- What the specs of `coll:scoped` share.
local db = require "spec.support.db"
local occ = require "mongo_occ"

local support = {}

-- Only the documents of other tenants hold this text.
support.SECRET = "SECRET"

-- Whether the secret is anywhere in a result: its fields, its keys or its messages.
function support.shows_secret(value, seen)
  seen = seen or {}
  if type(value) ~= "table" then
    return type(value) == "string" and value:find(support.SECRET, 1, true) ~= nil
  elseif seen[value] then
    return false
  end
  seen[value] = true
  for name, item in pairs(value) do
    if support.shows_secret(name, seen) or support.shows_secret(item, seen) then
      return true
    end
  end
  return false
end

-- The stored documents that hold the secret, as text that shows any change.
function support.snapshot(t)
  return assert(occ.to_json(t:all { note = support.SECRET }))
end

-- Document 1 is tenant "a"'s, and document 2 is "b"'s. They have the same slug and version.
-- `t.mine` and `t.theirs` are their scopes.
function support.open(options)
  local t = db.open(options)
  t:put(
    { _id = 1, tenant = "a", slug = "s", n = 0, version = 1 },
    { _id = 2, tenant = "b", slug = "s", n = 0, version = 1, note = support.SECRET }
  )
  t.mine, t.theirs = t.coll:scoped("tenant", "a"), t.coll:scoped("tenant", "b")
  return t
end

function support.index_slugs(t, options)
  options = options or {}
  options.unique = true
  assert(t.coll:create_index(occ.ordered("tenant", 1, "slug", 1), options))
end

return support
