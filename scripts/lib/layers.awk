# Usage: awk -f layers.awk docs/architecture.md SOURCE... | tsort
# Fails if a source uses a higher layer than its own, or is in none. The layers are the first code
# block of the first file, from the top down. Prints which file uses which, so that tsort can fail
# on a cycle. It also fails on a Lua class that is declared twice, which LuaLS would merge.

function fail(message) {
  print message >"/dev/stderr"
  failed = 1
}

# A line is an indent, names with ", " between them, and a description after two spaces.
function read_layer(line,    depth, names, count, i) {
  match(line, /^ */)
  depth = RLENGTH / 2
  line = substr(line, RLENGTH + 1)
  sub(/  .*/, "", line)
  count = split(line, names, ", ")
  folder[depth] = folder[depth - 1] names[1]
  for (i = 1; depth > 0 && i <= count; i++) layers[folder[depth - 1] names[i]] = FNR
}

function module_of(path) {
  sub(/\.(lua|c|h)$/, "", path)
  return path
}

# The line that names the module or its nearest folder, so a higher layer has a lower number.
function layer_of(path) {
  while (path != "" && !(path in layers)) sub(/[^\/]*\/?$/, "", path)
  return path == "" ? 0 : layers[path]
}

function check_direction(used) {
  if (layer_of(used) && layer_of(used) < layer_of(module))
    fail(FILENAME ":" FNR ": uses " used ", which " ARGV[1] " puts in a higher layer")
}

function read_lua(line,    used) {
  sub(/--.*/, "", line)
  while (match(line, /require[(, ]+["']mongo_occ[a-z0-9_.]*/)) {
    used = substr(line, RSTART, RLENGTH)
    line = substr(line, RSTART + RLENGTH)
    sub(/.*["']/, "lua/", used)
    gsub(/\./, "/", used)
    if ((used "/init") in modules) used = used "/init"
    check_direction(used)
    print module, used
  }
}

# Shared names start with occ_, and clang-format indents all code but a definition's first line.
# `calls` has the names that each .c file uses, and those that each inline function of a header uses.
function read_c(line,    name) {
  if (match(line, /^#include "[^"]*/))
    check_direction(module_of("src/" substr(line, 11, RLENGTH - 10)))
  sub(/\/\*.*|^ *\* .*/, "", line)
  if (line ~ /^[a-z]/) {
    name = match(line, /occ_[a-z0-9_]+[([]/) ? substr(line, RSTART, RLENGTH - 1) : ""
    if (FILENAME ~ /\.h$/) caller = line ~ /^static inline/ ? name : ""
    else if (line !~ /^(static|typedef)/) defined_in[name] = FILENAME
    return
  }
  while (match(line, /occ_[a-z0-9_]+/)) {
    calls[caller] = calls[caller] " " substr(line, RSTART, RLENGTH)
    line = substr(line, RSTART + RLENGTH)
  }
}

function print_calls(file, from,    names, count, i) {
  count = split(calls[from], names, " ")
  for (i = 1; i <= count; i++) {
    if (seen[file, names[i]]++) continue
    if (names[i] in defined_in) print file, defined_in[names[i]]
    else print_calls(file, names[i])
  }
}

BEGIN { for (i = 2; i < ARGC; i++) modules[module_of(ARGV[i])] }

NR == FNR {
  if (/^```/) fences++
  else if (fences == 1) read_layer($0)
  next
}

FNR == 1 {
  module = module_of(FILENAME)
  caller = FILENAME ~ /\.c$/ ? FILENAME : ""
  if (!layer_of(module)) fail(FILENAME ": is in none of the layers of " ARGV[1])
}

/^---@class / {
  class = $2
  sub(/:$/, "", class)
  if (class in declared_in) fail(FILENAME ":" FNR ": " declared_in[class] " also declares " class)
  declared_in[class] = FILENAME
}

FILENAME ~ /\.lua$/ { read_lua($0) }
FILENAME ~ /\.[ch]$/ { read_c($0) }

END {
  # Tables nest, so the encoder has to recurse. It does so through this one function.
  delete defined_in["occ_write_table"]
  for (i = 2; i < ARGC; i++) print_calls(ARGV[i], ARGV[i])
  exit failed
}
