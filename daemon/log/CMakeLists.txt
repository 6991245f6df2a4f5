armada_library(daemon_log
  SOURCES postgres_log.cc postgres_tables.cc shared_log.cc sqlite_log.cc
  PUBLIC core_base
  PRIVATE core_os daemon_postgres daemon_sqlite dep::zlib)
