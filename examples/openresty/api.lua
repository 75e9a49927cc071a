-- A store of JSON objects at /documents/ID, in which no client overwrites what it has not seen.
--
--   GET      the object, with its ETag
--   PUT      replaces it under If-Match, or creates it under If-None-Match: *
--   PATCH    applies a JSON Merge Patch, under If-Match
--   DELETE   removes it, under If-Match
--
-- A PUT or a PATCH with an Idempotency-Key can be repeated safely, as after a 503.
local merge_patch = require "merge_patch"
local occ = require "mongo_occ"

local uri = assert(os.getenv("MONGODB_URI"), "set MONGODB_URI")
local documents = assert(occ.connect(uri, { timeout = 5 })):collection("documents", {
  -- A document that is deleted and made again must not repeat an ETag.
  version = { start = "clock" },
  receipts = 20,
})

local PLAIN = { plain = true }

local STATUS = {
  invalid = 400,
  not_found = 404,
  conflict = 412,
  aborted = 412,
  exhausted = 503,
  unavailable = 503,
  overloaded = 503,
  unknown = 503,
}

local function send(status, object)
  local body = assert(occ.to_json(object, PLAIN))
  ngx.status = status
  ngx.header["Content-Type"] = "application/json"
  ngx.header["Content-Length"] = #body + 1
  ngx.say(body)
end

local function refuse(status, kind, message)
  send(status, { error = kind, message = message })
end

local function fail(failure)
  local status = STATUS[failure.kind] or 500
  if status < 500 then
    -- The message may quote the request, which need not be UTF-8.
    return refuse(status, failure.kind, (failure.message:gsub("[\128-\255]", "?")))
  end
  ngx.log(ngx.ERR, failure.message)
  ngx.header["Retry-After"] = status == 503 and 1 or nil
  local fate = failure.kind == "unknown" and "the change may have been made" or "nothing changed"
  refuse(status, failure.kind, fate)
end

-- The client's object is the field `data`, so its own names never meet `_id` or `version`.
local function answer(doc, info, failure)
  if not doc then
    return fail(failure)
  end
  ngx.header["ETag"] = documents:etag(doc)
  send(info and info.created and 201 or 200, doc.data)
end

local function with_body(method)
  return function(id, options)
    ngx.req.read_body()
    local body, _, failure = occ.from_json(ngx.req.get_body_data() or "", PLAIN)
    if failure then
      return fail(failure)
    elseif not ngx.req.get_body_data():find("^[^[]*{") then
      return refuse(400, "invalid", "the body must be an object, not a list")
    end
    options.once = ngx.var.http_idempotency_key
    return method(id, options, body)
  end
end

local methods = {}

function methods.GET(id)
  answer(documents:get(id))
end

methods.HEAD = methods.GET

methods.PUT = with_body(function(id, options, body)
  options.create = not options.if_match and {} or nil
  answer(documents:modify(id, function(doc)
    if options.create and doc.data then
      return nil, "the document exists"
    end
    doc.data = body
  end, options))
end)

methods.PATCH = with_body(function(id, options, patch)
  answer(documents:modify(id, function(doc)
    merge_patch(doc.data, patch)
  end, options))
end)

function methods.DELETE(id, options)
  local deleted, _, failure = documents:modify(id, function()
    return occ.DELETE
  end, options)
  if not deleted then
    return fail(failure)
  end
  ngx.exit(204)
end

local api = {}

function api.serve(id)
  local name, if_match = ngx.req.get_method(), ngx.var.http_if_match
  if not methods[name] then
    ngx.header["Allow"] = "GET, HEAD, PUT, PATCH, DELETE"
    return refuse(405, "method", "the method is not allowed")
  elseif methods[name] ~= methods.GET then
    if not (if_match or (name == "PUT" and ngx.var.http_if_none_match == "*")) then
      return refuse(428, "precondition", "send If-Match, or PUT with If-None-Match: * to create")
    end
    -- nginx would test these again, against the new ETag of a write that has succeeded.
    ngx.req.clear_header("If-Match")
    ngx.req.clear_header("If-None-Match")
  end
  methods[name](id, { if_match = if_match })
end

return api
