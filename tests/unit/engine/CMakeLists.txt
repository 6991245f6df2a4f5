armada_test(engine_test
  SOURCES
    engine_test.cc faults_test.cc preemption_test.cc random_clusters_test.cc reference_scheduler.cc
    holds_test.cc requests_test.cc reservation_test.cc retry_test.cc scheduler_test.cc test_cluster.cc
    executors_test.cc forwards_test.cc link_faults_test.cc
  LIBRARIES core_engine)
# It runs hundreds of millions of steps.
set_source_files_properties(reference_scheduler.cc PROPERTIES COMPILE_OPTIONS -O1)
