armada_library(daemon_host
  SOURCES engine_host.cc log_copy.cc recovery.cc
  PUBLIC core_engine daemon_log
  PRIVATE core_os daemon_sqlite daemon_logging)
