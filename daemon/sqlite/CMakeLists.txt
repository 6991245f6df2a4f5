armada_library(daemon_sqlite
  SOURCES database.cc
  PUBLIC core_base
  PRIVATE SQLite::SQLite3)
