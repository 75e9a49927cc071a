cmake_minimum_required(VERSION 3.15)
project(mongo_occ_baseline C)
set(CMAKE_BUILD_TYPE Release)

add_executable(loop loop.c)
target_compile_options(loop PRIVATE -Wall -Wextra)

find_package(Threads REQUIRED)
target_link_libraries(loop PRIVATE Threads::Threads)

find_package(mongoc CONFIG QUIET)
if(mongoc_FOUND)
  target_link_libraries(loop PRIVATE mongoc::shared)
else()
  find_package(mongoc-1.0 CONFIG REQUIRED)
  target_link_libraries(loop PRIVATE mongo::mongoc_shared)
endif()
