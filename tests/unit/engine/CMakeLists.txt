add_library(test_cluster STATIC test_cluster.cc)
target_include_directories(test_cluster PUBLIC .)
target_link_libraries(test_cluster PUBLIC core_engine)
armada_sources(test_cluster)

armada_test(engine_test
  SOURCES
    engine_test.cc executors_test.cc forwards_test.cc holds_test.cc preemption_test.cc
    random_clusters_test.cc reference_scheduler.cc requests_test.cc reservation_test.cc
    retry_test.cc scheduler_test.cc
  LIBRARIES test_cluster)
# It runs hundreds of millions of steps.
set_source_files_properties(reference_scheduler.cc PROPERTIES COMPILE_OPTIONS -O1)
