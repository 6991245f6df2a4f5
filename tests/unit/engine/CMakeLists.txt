armada_test(engine_test
  SOURCES engine_test.cc faults_test.cc scheduler_test.cc test_cluster.cc
  LIBRARIES core_engine)
