armada_library(daemon_log
  SOURCES sqlite_log.cc
  PUBLIC core_base
  PRIVATE daemon_sqlite dep::zlib)
