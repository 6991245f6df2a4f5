armada_test(daemon_test
  SOURCES log_lines_test.cc retention_test.cc snapshot_copy_test.cc spark_test.cc storage_test.cc
          supervisor_test.cc
  LIBRARIES daemon_executor daemon_host daemon_retention daemon_server daemon_spark daemon_sqlite)
