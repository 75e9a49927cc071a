# Gives an example a server.

# Exports MONGODB_URI, unless it is set: a throwaway replica set of one node. The server and its
# files go when this process and its children have ended, however that happens.
need_server() {
  [[ ${MONGODB_URI:-} ]] && return
  need_mongodb
  say "Starting a throwaway replica set of one node"
  # In a session of its own it survives Ctrl-C, so that the example can still clear up.
  coproc setsid "$root/scripts/lib/mongod"
  # Unlike the coprocess's own descriptors, this copy of its input stays open across exec.
  exec 8>"/dev/fd/${COPROC[1]}"
  read -r MONGODB_URI <&"${COPROC[0]}" || die "the server did not start"
  export MONGODB_URI
  "$OCC_LUA" "$root/scripts/lib/initiate.lua"
}
