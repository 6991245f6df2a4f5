# System packages, as interface targets named dep::<name>. scripts/install-deps installs them.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(spdlog REQUIRED)
find_package(CLI11 2 REQUIRED)
find_package(SQLite3 3.37 REQUIRED)
find_program(PROTOC_PROGRAM protoc REQUIRED)

# armada_dependency(<name> <pkg-config module>...)
#
# Loading some eighty shared libraries triples the run time of a short command, so with
# ARMADA_STATIC each library that has an archive is linked from it. The price is that updates of
# those libraries, OpenSSL among them, reach the programs only when they are linked again.
function(armada_dependency name)
  # One question, where pkg_check_modules asks fourteen: each takes seconds for gRPC.
  if(NOT DEFINED FLAGS_OF_${name})
    execute_process(COMMAND "${PKG_CONFIG_EXECUTABLE}" --cflags --libs ${ARGN}
                    OUTPUT_VARIABLE answer COMMAND_ERROR_IS_FATAL ANY)
    separate_arguments(answer UNIX_COMMAND "${answer}")
    list(REMOVE_DUPLICATES answer)
    set(FLAGS_OF_${name} "${answer}" CACHE INTERNAL "")
  endif()
  foreach(kind IN ITEMS I L l)
    set(flags_${kind} ${FLAGS_OF_${name}})
    list(FILTER flags_${kind} INCLUDE REGEX "^-${kind}")
    list(TRANSFORM flags_${kind} REPLACE "^-${kind}(.*)" "\\1")
  endforeach()
  set(files)
  foreach(library IN LISTS flags_l)
    if(ARMADA_STATIC AND NOT library MATCHES "^(rt|m|dl|pthread|atomic)$")
      find_library(ARCHIVE_${library} "lib${library}.a" HINTS ${flags_L})
      mark_as_advanced(ARCHIVE_${library})
    endif()
    if(ARMADA_STATIC AND ARCHIVE_${library})
      list(APPEND files "${ARCHIVE_${library}}")
    else()
      list(APPEND files "-l${library}")
    endif()
  endforeach()
  list(JOIN files "," group)
  add_library(dep::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(dep::${name} INTERFACE ${flags_I})
  target_link_directories(dep::${name} INTERFACE ${flags_L})
  target_link_libraries(dep::${name} INTERFACE "-Wl,--start-group,${group},--end-group"
                        Threads::Threads)
endfunction()

armada_dependency(absl absl_statusor absl_flat_hash_map absl_flat_hash_set absl_btree
                  absl_inlined_vector absl_strings)
armada_dependency(protobuf protobuf)
armada_dependency(grpc grpc++ protobuf)
armada_dependency(re2 re2)
armada_dependency(yaml yaml-0.1)
armada_dependency(zlib zlib)

# Defined in every build, so that it is linted.
add_library(thread_sanitizer STATIC EXCLUDE_FROM_ALL cmake/thread_sanitizer.cc)
set(begin _Z16grpc_cq_begin_opP21grpc_completion_queuePv)
set(next grpc_completion_queue_next)
target_compile_definitions(thread_sanitizer PRIVATE ARMADA_BEGIN="${begin}" ARMADA_NEXT="${next}")
target_link_options(thread_sanitizer INTERFACE
                    "LINKER:--wrap=${begin},--wrap=${next},--wrap=pthread_mutex_clocklock"
                    "LINKER:--undefined=__tsan_default_options")
if(ARMADA_SANITIZE STREQUAL thread)
  target_link_libraries(dep::absl INTERFACE thread_sanitizer)
endif()
