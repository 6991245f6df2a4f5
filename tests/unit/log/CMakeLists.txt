armada_test(log_contract_test SOURCES log_contract_test.cc LIBRARIES core_os daemon_log
            ARGUMENTS --gtest_filter=AnyLog.*)
target_include_directories(log_contract_test PRIVATE ../daemon)

if(TARGET daemon_log_pulsar)
  armada_test(pulsar_fold_test SOURCES pulsar_fold_test.cc LIBRARIES daemon_log_pulsar)

  add_executable(pulsar_shell pulsar_shell.cc)
  target_link_libraries(pulsar_shell PRIVATE daemon_log daemon_logging)
  set_target_properties(pulsar_shell PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  armada_sources(pulsar_shell)
endif()
