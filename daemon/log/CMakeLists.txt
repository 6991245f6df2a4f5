armada_library(daemon_log
  SOURCES postgres_log.cc postgres_tables.cc shared_log.cc sqlite_log.cc
  PUBLIC core_base
  PRIVATE core_os daemon_postgres daemon_sqlite dep::zlib)

if(ARMADA_PULSAR)
  find_path(PULSAR_INCLUDE_DIR pulsar/c/client.h)
endif()
if(ARMADA_PULSAR AND PULSAR_INCLUDE_DIR)
  add_subdirectory(pulsar)
  target_link_libraries(daemon_log PRIVATE daemon_log_pulsar)
  target_compile_definitions(daemon_log PRIVATE ARMADA_HAS_PULSAR)
endif()
