cmake_minimum_required(VERSION 3.15)
project(mongo_occ C)

option(OCC_WERROR "Treat compiler warnings as errors" OFF)
set(OCC_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# The driver. Its package and its target changed their names in 2.0.
find_package(mongoc CONFIG QUIET)
if(mongoc_FOUND)
  set(driver mongoc::shared)
else()
  find_package(mongoc-1.0 1.23 CONFIG QUIET)
  if(mongoc-1.0_FOUND)
    set(driver mongo::mongoc_shared)
  elseif(mongoc-1.0_CONSIDERED_VERSIONS)
    list(GET mongoc-1.0_CONSIDERED_VERSIONS 0 found)
    message(FATAL_ERROR "mongo-occ needs libmongoc 1.23 or later, but found ${found}: "
                        "install a newer one, or name its prefix in CMAKE_PREFIX_PATH.")
  else()
    message(FATAL_ERROR "mongo-occ needs libmongoc 1.23 or later, but found none: "
                        "install libmongoc-dev, or name its prefix in CMAKE_PREFIX_PATH.")
  endif()
endif()
find_package(Threads REQUIRED)
# For the digests of once keys. The driver uses it too, but exports no hash.
find_package(OpenSSL QUIET COMPONENTS Crypto)
if(NOT OpenSSL_FOUND)
  message(FATAL_ERROR "mongo-occ needs OpenSSL's libcrypto and its headers: "
                      "install libssl-dev, or name its prefix in CMAKE_PREFIX_PATH.")
endif()

# Lua's headers only: the program that loads the module provides Lua itself.
find_path(LUA_INCLUDE_DIR lua.h PATH_SUFFIXES lua5.5 lua5.4 lua5.3 luajit-2.1 lua5.1 lua)
if(NOT EXISTS "${LUA_INCLUDE_DIR}/lua.h")
  message(FATAL_ERROR "mongo-occ needs Lua's headers: "
                      "install liblua5.4-dev (for LuaJIT and nginx, liblua5.1-0-dev), "
                      "or set LUA_INCLUDE_DIR to the directory that holds lua.h.")
endif()
file(READ "${LUA_INCLUDE_DIR}/lua.h" lua_header)
string(REGEX MATCH "define LUA_VERSION_(NUM[ \t]+50|MINOR_N[ \t]+)([0-9])" _ "${lua_header}")
set(lua_version "5.${CMAKE_MATCH_2}")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
add_library(core MODULE ${sources})
set_target_properties(
  core
  PROPERTIES PREFIX ""
             SUFFIX ".so"
             C_STANDARD 11
             C_VISIBILITY_PRESET hidden
             LIBRARY_OUTPUT_DIRECTORY mongo_occ
             INSTALL_RPATH_USE_LINK_PATH ON)
target_include_directories(core PRIVATE src)
target_include_directories(core SYSTEM PRIVATE "${LUA_INCLUDE_DIR}")
target_compile_options(core PRIVATE -Wall -Wextra)
target_link_libraries(core PRIVATE ${driver} OpenSSL::Crypto Threads::Threads m)

if(OCC_WERROR)
  # New drivers deprecate calls whose successors 1.23 lacks.
  target_compile_options(core PRIVATE -Werror -Wno-error=deprecated-declarations)
endif()

if(APPLE)
  target_link_options(core PRIVATE "LINKER:-undefined,dynamic_lookup")
else()
  # Our threads and the driver's outlive a Lua state, so their code must stay mapped.
  target_link_options(core PRIVATE "LINKER:-z,nodelete")
endif()

if(OCC_SANITIZE)
  target_compile_options(core PRIVATE -fsanitize=${OCC_SANITIZE} -fno-sanitize-recover=all
                                      -fno-omit-frame-pointer)
  target_link_options(core PRIVATE -fsanitize=${OCC_SANITIZE})
  target_compile_definitions(core PRIVATE OCC_SANITIZED)
else()
  include(CheckIPOSupported)
  check_ipo_supported(RESULT has_lto)
  set_target_properties(core PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ${has_lto})
endif()

if(NOT OCC_LUA_DIR)
  set(OCC_LUA_DIR "share/lua/${lua_version}")
endif()
if(NOT OCC_LIB_DIR)
  set(OCC_LIB_DIR "lib/lua/${lua_version}")
endif()
install(TARGETS core LIBRARY DESTINATION "${OCC_LIB_DIR}/mongo_occ")
install(DIRECTORY lua/ DESTINATION "${OCC_LUA_DIR}" PATTERN init.lua EXCLUDE)

# NAME/init.lua installs as NAME.lua: every search path has ?.lua, but many lack ?/init.lua.
file(GLOB_RECURSE entries RELATIVE "${PROJECT_SOURCE_DIR}/lua" CONFIGURE_DEPENDS lua/init.lua)
foreach(entry IN LISTS entries)
  get_filename_component(module "${OCC_LUA_DIR}/${entry}" DIRECTORY)
  get_filename_component(parent "${module}" DIRECTORY)
  get_filename_component(name "${module}" NAME)
  install(FILES "lua/${entry}" DESTINATION "${parent}" RENAME "${name}.lua")
endforeach()
