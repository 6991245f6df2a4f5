armada_test(daemon_test
  SOURCES storage_test.cc supervisor_test.cc
  LIBRARIES daemon_executor daemon_host daemon_sqlite)
