# Compiler and linker settings shared by every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

# The headers of gRPC and Abseil change their layouts without NDEBUG, and the system's libraries
# are built with it. Our own invariants use CHECK, which is always on.
add_compile_definitions(NDEBUG)
add_compile_options(-ffunction-sections -fdata-sections "-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=")
add_link_options(-Wl,--gc-sections -Wl,--as-needed)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Up to 512 MiB, collecting its garbage costs the compiler more time than it is worth.
  add_compile_options(--param=ggc-min-heapsize=524288)
endif()

if(ARMADA_SANITIZE)
  add_compile_options(-O1 -g1 -fno-omit-frame-pointer -fno-sanitize-recover=all
                      -fsanitize=${ARMADA_SANITIZE})
  add_link_options(-fsanitize=${ARMADA_SANITIZE})
endif()

if(ARMADA_SANITIZE STREQUAL thread)
  # Protobuf's maps gain a member when they see the macro, and the system's library has none.
  # libstdc++ must still know. GCC warns of Asio's fences, which the sanitiser cannot follow.
  add_compile_options(-U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1 -DARMADA_TSAN
                      $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
endif()

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # The base folder lets two checkouts share their results. Without the depend mode, a source that
  # is new to the cache would be preprocessed twice.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      "${CMAKE_COMMAND}" -E env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_NOHASHDIR=1
      CCACHE_DEPEND=1 "${CCACHE_PROGRAM}")
endif()

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=mold HAVE_MOLD)
if(HAVE_MOLD)
  add_link_options(-fuse-ld=mold)
endif()
