cmake_minimum_required(VERSION 3.25)
project(armada VERSION 0.1.0 LANGUAGES CXX)

option(ARMADA_TESTS "Build the unit tests" OFF)
option(ARMADA_WERROR "Treat compiler warnings as errors" OFF)
option(ARMADA_STATIC "Link gRPC and the libraries under it statically, for a fast start" ON)
option(ARMADA_UNITY "Compile the sources of a folder in batches, which takes half the time" ON)
set(ARMADA_SANITIZE "" CACHE STRING "Sanitisers to build with, as -fsanitize takes them")

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(core)
add_subdirectory(daemon)
add_subdirectory(cli)
include(cmake/Packaging.cmake)

if(ARMADA_TESTS)
  enable_testing()
  add_subdirectory(tests/bench)
  add_subdirectory(tests/unit)
endif()
