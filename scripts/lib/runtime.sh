# Chooses a Lua runtime, builds the module for it, and runs programs against that build.

# read_runtime "$@": takes a leading `--lua VERSION`, and leaves the other arguments in $arguments.
read_runtime() {
  runtime=5.4
  case ${1:-} in
    --lua) (($# >= 2)) || usage 2; runtime=$2; shift 2 ;;
    --lua=*) runtime=${1#--lua=}; shift ;;
  esac
  arguments=("$@")

  case $runtime in
    5.1 | 5.3 | 5.4) interpreter=lua$runtime headers=/usr/include/lua$runtime ;;
    5.5) interpreter=$cache/lua-5.5/bin/lua headers=$cache/lua-5.5/include ;;
    jit) interpreter=luajit headers=/usr/include/luajit-2.1 ;;
    *) die "--lua takes 5.1, 5.3, 5.4, 5.5 or jit, not '$runtime'" ;;
  esac

  # Each sanitizer list and each driver has a build of its own, so switching rebuilds nothing.
  build=$root/build/$runtime${SANITIZE:+-${SANITIZE//,/-}}
  if [[ ${CMAKE_PREFIX_PATH:-} ]]; then
    build+=-driver-$(cksum <<<"$CMAKE_PREFIX_PATH" | cut -d ' ' -f 1)
  fi
}

need_interpreter() {
  [[ $runtime != 5.5 ]] || conda_environment lua-5.5 lua lua=5.5 || true
  have "$interpreter" || die "$interpreter is not installed: see docs/development.md"
  interpreter=$(command -v "$interpreter")
}

# Only when the settings differ from last time; the build notices every other change by itself.
configure() {
  local settings=(-S "$root" -DLUA_INCLUDE_DIR="$headers" -DOCC_SANITIZE="${SANITIZE:-}"
    -DOCC_WERROR="${OCC_WERROR:-ON}" -DCMAKE_C_FLAGS="-g ${CFLAGS:-}"
    -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)
  [[ -f $build/settings && $(<"$build/settings") == "${settings[*]}" ]] && return
  cmake -B "$build" "${settings[@]}" && echo "${settings[*]}" >"$build/settings"
}

# Silent unless it fails.
build_module() {
  need_interpreter
  mkdir -p "$build"
  (
    flock 9
    { configure && cmake --build "$build" --parallel "$(nproc)"; } >"$build/log" 2>&1 ||
      { cat "$build/log" >&2; exit 1; }
  ) 9>"$build/lock" || die "the build for Lua $runtime failed"
}

need_skynet() {
  [[ -f ${SKYNET_DIR:-}/skynet ]] ||
    die "set SKYNET_DIR to a checkout of Skynet in which 'make linux' has run"
  SKYNET_DIR=$(realpath "$SKYNET_DIR")
}

# Prints the directory. Skynet's Lua is a modified one, so the module is built against its headers.
build_for_skynet() (
  need_skynet
  headers=$SKYNET_DIR/3rd/lua
  build=$root/build/skynet-$(cksum <<<"$headers" | cut -d ' ' -f 1)
  # A release build would take much longer.
  SANITIZE='' CMAKE_BUILD_TYPE=None CFLAGS=-Og build_module
  echo "$build"
)

# A sanitizer's runtime must load before the interpreter, so OCC_LUA becomes a launcher for both.
preload_sanitizer() {
  case $SANITIZE in
    *address*) OCC_PRELOAD=$("${CC:-cc}" -print-file-name=libasan.so) ;;
    *thread*) OCC_PRELOAD=$("${CC:-cc}" -print-file-name=libtsan.so) ;;
    *) return 0 ;;
  esac
  local new=$build/new.$$
  "${CC:-cc}" -shared -fPIC -o "$new" "$root/scripts/lib/forget_preload.c"
  mv "$new" "$build/forget_preload.so"
  printf '#!/bin/bash\nLD_PRELOAD=%q exec %q "$@"\n' \
    "$OCC_PRELOAD:$build/forget_preload.so" "$interpreter" >"$new"
  chmod +x "$new"
  mv "$new" "$build/lua"
  export OCC_PRELOAD OCC_LUA=$build/lua
  # GCC 12's leak checker can crash on the thread-local storage of libraries loaded at run time.
  export ASAN_OPTIONS=intercept_tls_get_addr=0${ASAN_OPTIONS:+:$ASAN_OPTIONS}
}

# Exports what a Lua program needs to use the build.
enter_library() {
  export OCC_LUA=$interpreter
  export LUA_PATH="$root/lua/?.lua;$root/lua/?/init.lua;${LUA_PATH:-;}"
  export LUA_CPATH="$build/?.so;${LUA_CPATH:-;}"
  # These would win over the two above.
  unset LUA_PATH_5_{3,4,5} LUA_CPATH_5_{3,4,5}
  # A killed process leaves its counters in /dev/shm, and the next with that id prints a warning.
  export MONGOC_DISABLE_SHM=1
  export UBSAN_OPTIONS=${UBSAN_OPTIONS:-print_stacktrace=1}
  [[ -z ${SANITIZE:-} ]] || preload_sanitizer
}

# The same, with the test rig.
enter_build() {
  export OCC_ROOT=$root OCC_BUILD=$build OCC_RUNTIME=$runtime OCC_LUA_INCLUDE_DIR=$headers
  LUA_PATH="$root/?.lua;${LUA_PATH:-;}"
  enter_library
}
