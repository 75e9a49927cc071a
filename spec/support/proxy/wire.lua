-- As much of MongoDB's wire format as the proxy needs.
local wire = {}

local READS = { aggregate = true, find = true, getMore = true, killCursors = true }

local OP_MSG = 2013
local FIRST_SECTION = 21
local DOCUMENT_SEQUENCE = 1

local function int32(bytes, at)
  local a, b, c, d = bytes:byte(at, at + 3)
  return a + 256 * (b + 256 * (c + 256 * d))
end

-- The size of the message that starts with these four bytes.
function wire.size(bytes)
  return int32(bytes, 1)
end

-- The first key of a request's body. Only the handshake uses another operation than OP_MSG.
-- Several updates travel as `update` or `bulkWrite`, by the server's age, so both go by one name.
function wire.command_name(message)
  if int32(message, 13) ~= OP_MSG then
    return "hello"
  end
  local at = FIRST_SECTION
  while message:byte(at) == DOCUMENT_SEQUENCE do
    at = at + 1 + int32(message, at + 1)
  end
  local key = at + 6 -- after the section's kind, the body's size and the element's type
  local name = message:sub(key, message:find("\0", key, true) - 1)
  if name == "aggregate" and message:find("timeInactiveMicros", key, true) then
    return "warden" -- Any slow write can start its look for abandoned transactions.
  elseif READS[name] and message:find("mongo_occ: feed", key, true) then
    return "feed" -- It runs for as long as there are leases or waiters.
  end
  return name == "bulkWrite" and "update" or name
end

-- The session and number that a write was sent under, which a copy of it shares; or nil.
function wire.ticket(message)
  local session = message:find("\3lsid\0", 1, true)
  local number = message:find("\18txnNumber\0", 1, true)
  return session
    and number
    and message:sub(session, session + 35) .. message:sub(number, number + 18)
end

-- The port of the server that sent this handshake, or nil if a client did. With test commands on, a
-- server gives its own address in the text field `hostInfo`.
function wire.member_port(handshake)
  return tonumber(handshake:match("\2hostInfo.....[^:]*:(%d+)") or "")
end

return wire
