armada_test(link_test
  SOURCES run_table_test.cc trust_test.cc
  LIBRARIES core_os core_tls daemon_link_core)
