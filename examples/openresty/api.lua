-- A store of JSON objects at /documents/ID, in which no client overwrites what it has not seen.
--
--   GET      the object, with its ETag
--   PUT      replaces it under If-Match, or creates it under If-None-Match: *
--   PATCH    applies a JSON Merge Patch, under If-Match
--   DELETE   removes it, under If-Match
--
-- A PUT or a PATCH with an Idempotency-Key can be repeated safely, as after a 503.
local metrics = require "metrics"
local occ = require "mongo_occ"
local web = require "web"

local uri = assert(os.getenv("MONGODB_URI"), "set MONGODB_URI")
local client = assert(occ.connect(uri, { timeout = 5, on_call = metrics.record }))
local documents = client:collection("documents")

-- The client's object is the field `data`, so its own names never meet `_id` or `version`.
local function answer(doc, info, failure)
  if failure and failure.kind == "aborted" then
    web.refuse(412, failure.kind, failure.message)
  end
  web.check(doc, info, failure)
  ngx.header["ETag"] = documents:etag(doc)
  web.send(info and info.created and 201 or 200, doc.data)
end

local writes = {}

function writes.PUT(id, if_match)
  local body, create = web.body(), not if_match and {} or nil
  answer(documents:modify(id, function(doc)
    if create and doc.data then
      return nil, "the document exists"
    end
    doc.data = body
  end, web.idempotent { if_match = if_match, create = create }))
end

function writes.PATCH(id, if_match)
  local patch = web.body()
  answer(documents:modify(id, function(doc)
    local patched, message = occ.merge_patch(doc.data, patch)
    return patched ~= nil, message
  end, web.idempotent { if_match = if_match }))
end

function writes.DELETE(id, if_match)
  web.check(documents:modify(id, function()
    return occ.DELETE
  end, { if_match = if_match }))
  ngx.exit(204)
end

local api = {}

function api.serve(id)
  local method = ngx.req.get_method()
  if method == "GET" or method == "HEAD" then
    return answer(documents:get(id))
  elseif not writes[method] then
    ngx.header["Allow"] = "GET, HEAD, PUT, PATCH, DELETE"
    web.refuse(405, "method", "the method is not allowed")
  end
  local if_match, is_new = web.conditions()
  if not (if_match or (method == "PUT" and is_new)) then
    web.refuse(428, "precondition", "send If-Match, or PUT with If-None-Match: * to create")
  end
  writes[method](id, if_match)
end

return api
