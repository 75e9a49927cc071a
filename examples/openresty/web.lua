-- JSON requests and responses, for api.lua and shop.lua.
local occ = require "mongo_occ"

local PLAIN = { plain = true }

local STATUS = {
  invalid = 400,
  not_found = 404,
  aborted = 409,
  conflict = 412,
  exhausted = 503,
  unavailable = 503,
  overloaded = 503,
  unknown = 503,
}

local web = {}

function web.send(status, object)
  local body = assert(occ.to_json(object, PLAIN))
  ngx.status = status
  ngx.header["Content-Type"] = "application/json"
  ngx.header["Content-Length"] = #body + 1
  ngx.say(body)
end

-- Ends the request: it does not return.
function web.refuse(status, kind, message)
  if not occ.encode { message = message } then -- It quotes a request that was not UTF-8.
    message = message:gsub("[\128-\255]", "?")
  end
  web.send(status, { error = kind, message = message })
  return ngx.exit(ngx.HTTP_OK)
end

-- As `assert` for the library's calls, but a failure ends the request with a fitting status.
function web.check(result, info, failure)
  if not failure then
    return result, info
  end
  local status = failure.reused and 422 or STATUS[failure.kind] or 500
  if status < 500 then
    return web.refuse(status, failure.kind, failure.message)
  end
  ngx.log(ngx.ERR, failure.message)
  ngx.header["Retry-After"] = status == 503 and 1 or nil
  local fate = failure.kind == "unknown" and "the change may have been made" or "nothing changed"
  return web.refuse(status, failure.kind, fate)
end

function web.body()
  ngx.req.read_body()
  local text = ngx.req.get_body_data() or ""
  local body = web.check(occ.from_json(text, PLAIN))
  if not text:find("^[^[]*{") then
    web.refuse(400, "invalid", "the body must be an object, not a list")
  end
  return body
end

-- Adds the request's Idempotency-Key, if it has one, to a call's options. Callers share documents,
-- so the key names its caller: here the user of nginx's auth_basic, whose name has no colon.
function web.idempotent(options)
  local key = ngx.var.http_idempotency_key
  ngx.req.read_body()
  options.once = key and (ngx.var.remote_user or "") .. ":" .. key
  options.fingerprint = ngx.req.get_method() .. " " .. (ngx.req.get_body_data() or "")
  return options
end

-- Returns a write's If-Match, and whether it has If-None-Match: *.
function web.conditions()
  local if_match, if_none_match = ngx.var.http_if_match, ngx.var.http_if_none_match
  -- nginx would test these again, against the new ETag of a write that has succeeded.
  ngx.req.clear_header("If-Match")
  ngx.req.clear_header("If-None-Match")
  if if_none_match and if_none_match ~= "*" then
    web.refuse(400, "invalid", "the If-None-Match of a write must be *")
  elseif if_match and if_none_match then
    web.refuse(412, "conflict", "If-Match needs a document, and If-None-Match: * needs none")
  end
  return if_match, if_none_match ~= nil
end

return web
