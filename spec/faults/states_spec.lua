local function read(path)
  local file = assert(io.open(os.getenv("OCC_ROOT") .. "/" .. path))
  local text = file:read("*a")
  file:close()
  return text
end

local function names_in(text, pattern)
  local names = {}
  for name in text:gmatch(pattern) do
    names[#names + 1] = name
  end
  return names
end

describe("the states of a write", function()
  it("are the same in docs/architecture.md as in the code", function()
    local in_code, in_docs = {}, {}
    local source = read("src/occ/fate/states.c"):match("NEXT_STATES%[%] = (%b{})")
    for state, rest in source:gmatch("%[OCC_([%u_]+)%] =(.-),") do
      in_code[#in_code + 1] = { state, names_in(rest, "TO%(([%u_]+)%)") }
    end
    local section = read("docs/architecture.md"):match("## The states of a write(.-)\n## ")
    for state, rest in section:gmatch("\n| `([%u_]+)` |[^|]*|([^|]*)|") do
      in_docs[#in_docs + 1] = { state, names_in(rest, "`([%u_]+)`") }
    end
    assert.equal("QUEUED", in_code[1][1])
    assert.same(in_code, in_docs)
  end)
end)
