# Only libpq's headers: the library is loaded when it is first needed.
pkg_check_modules(PC_pq REQUIRED QUIET libpq>=12)

armada_library(daemon_postgres
  SOURCES connection.cc libpq.cc
  PUBLIC core_base
  PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(daemon_postgres SYSTEM PRIVATE ${PC_pq_INCLUDE_DIRS})
