# How a folder becomes a target.

# armada_sources(<target>)
#
# For all that is written here. Most of a source's time goes to its headers, so those of a target are
# compiled in batches, and a name that is private to one must be unlike those of the others.
function(armada_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${ARMADA_UNITY} UNITY_BUILD_BATCH_SIZE 24)
  # GCC takes a source in a batch for a header, where a private type in a named class is a fault.
  if(ARMADA_UNITY AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_compile_options(${target} PRIVATE -Wno-subobject-linkage)
  endif()
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                         $<$<BOOL:${ARMADA_WERROR}>:-Werror>)
  if(ARMADA_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC's manual warns that sanitisers cause false reports of this kind.
    target_compile_options(${target} PRIVATE -Wno-maybe-uninitialized)
  endif()
endfunction()

# armada_cold(<target>...)
#
# For code that mostly waits, or seldom runs. Optimising it less shortens the first build.
function(armada_cold)
  foreach(target IN LISTS ARGV)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endforeach()
endfunction()

# armada_library(<target> SOURCES <file>... [PUBLIC <dependency>...] [PRIVATE <dependency>...])
#
# Includes are written from the root ("core/spec/quantity.h"), yet the root is on no include path.
# Each target exports a tree of links to its own headers alone, so including a folder that is not
# a dependency fails to compile.
function(armada_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}")
  set(exports "${PROJECT_BINARY_DIR}/include/${target}")
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "*.h")
  file(REMOVE_RECURSE "${exports}")
  file(MAKE_DIRECTORY "${exports}/${folder}")
  foreach(header IN LISTS headers)
    file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${header}" "${exports}/${folder}/${header}"
         SYMBOLIC)
  endforeach()

  add_library(${target} STATIC ${arg_SOURCES})
  target_include_directories(${target} PUBLIC "${exports}")
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  armada_sources(${target})
endfunction()

# armada_protos(<target> SOURCES <file>... [PUBLIC <dependency>...])
#
# Generates messages only. Calls are routed by name (daemon/rpc, cli/client), so no service stubs.
function(armada_protos target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC")
  file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}")
  set(out "${PROJECT_BINARY_DIR}/generated/${target}")
  file(MAKE_DIRECTORY "${out}")
  set(generated)
  foreach(proto IN LISTS arg_SOURCES)
    string(REGEX REPLACE "\\.proto$" ".pb" stem "${out}/${folder}/${proto}")
    add_custom_command(
      OUTPUT "${stem}.cc" "${stem}.h"
      COMMAND "${PROTOC_PROGRAM}" -I. "--cpp_out=${out}" "${folder}/${proto}"
      DEPENDS "${proto}"
      WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
      VERBATIM)
    list(APPEND generated "${stem}.cc" "${stem}.h")
  endforeach()
  add_library(${target} STATIC ${generated})
  target_include_directories(${target} SYSTEM PUBLIC "${out}")
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} dep::protobuf)
endfunction()

# armada_program(<target> SOURCES <file>... LIBRARIES <dependency>...)
function(armada_program target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${target} ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
  armada_sources(${target})
  install(TARGETS ${target})
endfunction()
