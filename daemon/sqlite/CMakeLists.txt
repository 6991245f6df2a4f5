armada_library(daemon_sqlite
  SOURCES bulk_insert.cc database.cc
  PUBLIC core_base
  PRIVATE SQLite::SQLite3)
