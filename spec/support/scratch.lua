-- Scratch files and ports. Everything lies in one directory under TMPDIR, which a janitor process
-- removes when this process ends, even by SIGKILL.
local shell = require "spec.support.shell"
local socket = require "socket"

local scratch = {}

local root, janitor
local directories = 0

local function open_root()
  root = assert(shell.line("mktemp -d -t mongo-occ.XXXXXX"), "cannot make a temporary directory")
  -- nginx's workers run as another user, and must reach their own directory inside.
  shell.line(shell.quote { "chmod", "711", root })
  local command = shell.quote { "setsid", "sh", shell.path("spec/support/janitor.sh"), root }
  janitor = assert(io.popen("exec " .. command .. " >/dev/null 2>&1", "w"))
end

-- A new, empty directory.
function scratch.directory(name)
  if not root then
    open_root()
  end
  directories = directories + 1
  local path = ("%s/%s-%d"):format(root, name or "files", directories)
  shell.line(shell.quote { "mkdir", path })
  return path
end

-- Kills every process that the rig started and removes every directory, without waiting for exit.
function scratch.remove()
  if root then
    janitor:write("\n")
    janitor:close()
    root, janitor = nil, nil
  end
end

-- A file's content, or nil.
function scratch.read(path)
  local file = io.open(path, "rb")
  if not file then
    return nil
  end
  local content = file:read("*a")
  file:close()
  return content
end

-- Returns `path`.
function scratch.write(path, content)
  local file = assert(io.open(path, "wb"))
  assert(file:write(content))
  assert(file:close())
  return path
end

-- Ports lie below the kernel's range for outgoing connections, so none of those takes one while a
-- server restarts.
local FIRST_PORT, BLOCK, BLOCKS = 10000, 128, 170
local reservations, next_port, ports_left = {}, nil, 0

-- Not math.random, whose sequence belongs to the seeded specs.
local function random_block()
  local file = assert(io.open("/dev/urandom", "rb"))
  local high, low = file:read(2):byte(1, 2)
  file:close()
  return FIRST_PORT + (high * 256 + low) % BLOCKS * BLOCK
end

-- A port looks free until its server listens, and again while that restarts. So each process takes
-- its ports from blocks of its own, which it reserves by binding the first for UDP.
local function reserve_block()
  for _ = 1, 1000 do
    local first, reservation = random_block(), assert(socket.udp4())
    if reservation:setsockname("127.0.0.1", first) then
      reservations[#reservations + 1] = reservation
      return first, BLOCK
    end
    reservation:close()
  end
  error("no free port on 127.0.0.1")
end

-- A free port on 127.0.0.1, which no other process of the rig is given.
function scratch.port()
  if ports_left == 0 then
    next_port, ports_left = reserve_block()
  end
  local port = next_port
  next_port, ports_left = port + 1, ports_left - 1
  local listener = socket.bind("127.0.0.1", port)
  if not listener then
    return scratch.port()
  end
  listener:close()
  return port
end

return scratch
