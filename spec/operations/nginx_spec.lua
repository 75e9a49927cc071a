if os.getenv("OCC_RUNTIME") ~= "jit" then
  return
end

local db = require "spec.support.db"
local nginx = require "spec.support.nginx"

local APP = [[
  local app = { events = 0 }
  local function on_call(event)
    app.events = app.events + 1
    if event.key == "exit" then
      ngx.exit(503)
    end
    app.coll:get("inside on_call")
  end
  local occ = require "mongo_occ"
  app.coll = assert(occ.connect(os.getenv("MONGODB_URI"), { on_call = on_call })):collection("c")
  return app
]]

describe("a request that ends inside on_call", function()
  it("costs later requests none of their events", function()
    local server = nginx.start {
      env = { MONGODB_URI = db.open().uri },
      files = { ["app.lua"] = APP },
      locations = {
        ["/"] = [[require("app").coll:get(ngx.var.arg_key) ngx.print(require("app").events)]],
      },
    }
    assert.equal(503, server:get("/?key=exit").status)
    for events = 2, 10 do
      assert.equal(tostring(events), server:get("/?key=ada").body)
    end
  end)
end)

describe("a notice about the primary", function()
  it("is logged as an error, which is all that nginx logs by default", function()
    local server = nginx.start {
      locations = {
        ["/"] = [[require("mongo_occ.notice").tell({}, "primary_lost", "the primary is gone")]],
      },
    }
    server:get("/")
    assert.matches("%[error%][^\n]*mongo_occ: the primary is gone", server:log())
  end)
end)
