-- A standalone node that demands TLS and a SCRAM-SHA-256 password. Its `uri` carries both, and
-- options replace them: node:uri("test", { password = "wrong", tlsCAFile = node.wrong_ca_file }).
-- It also has `user`, `password` and `ca_file`, and client_pem(name, key_password?), which makes a
-- certificate for "CN=name,O=clients" and returns its path.
local Node = require "spec.support.servers.node"
local process = require "spec.support.process"
local scratch = require "spec.support.scratch"

local secured = {}

local USER, PASSWORD = "player", "s3cret/p@ss:word"

-- Makes NAME.key and NAME.crt in `directory`, and returns the certificate's path.
local function certify(directory, name, flags)
  local template = [[
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2
    -subj /CN=NAME -keyout NAME.key -out NAME.crt
  ]]
  local command = {}
  for word in (template:gsub("NAME", name) .. (flags or "")):gmatch("%S+") do
    command[#command + 1] = word
  end
  process.run(command, { cwd = directory })
  return ("%s/%s.crt"):format(directory, name)
end

local function server_pem(directory)
  local flags = [[
    -CA ca.crt -CAkey ca.key
    -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:localhost
  ]]
  local certificate = scratch.read(certify(directory, "server", flags))
  local key = scratch.read(directory .. "/server.key")
  return scratch.write(directory .. "/server.pem", certificate .. key)
end

local function client_pem(node, name, key_password)
  local directory = node.ca_file:match "^(.*)/"
  local flags = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -subj /O=clients/CN="
  local certificate = scratch.read(certify(directory, name, flags .. name))
  local command = { "openssl", "pkey", "-in", name .. ".key" }
  if key_password then
    command[5], command[6], command[7] = "-aes256", "-passout", "pass:" .. key_password
  end
  local key = process.run(command, { cwd = directory })
  return scratch.write(("%s/%s.pem"):format(directory, name), certificate .. key)
end

function secured.start(mechanisms)
  local directory = scratch.directory("tls")
  local ca_file = certify(directory, "ca")
  local node = Node.launch("mongod", {
    "--auth",
    "--setParameter=authenticationMechanisms=" .. (mechanisms or "SCRAM-SHA-256"),
    "--tlsMode=requireTLS",
    "--tlsAllowConnectionsWithoutCertificates",
    "--tlsCAFile=" .. ca_file,
    "--tlsCertificateKeyFile=" .. server_pem(directory),
  })
  node.user, node.password, node.client_pem = USER, PASSWORD, client_pem
  node.ca_file, node.wrong_ca_file = ca_file, certify(directory, "other-ca")

  local options = node.uri_options
  options.tls, options.tlsCAFile = true, ca_file
  -- A server with no users lets a local connection create the first.
  assert(node:ready():admin("createUser", USER, "pwd", PASSWORD, "roles", { "root" }))
  node:disconnect()
  options.user, options.password, options.authSource = USER, PASSWORD, "admin"
  return node
end

return secured
