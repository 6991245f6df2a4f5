armada_test(log_contract_test SOURCES log_contract_test.cc LIBRARIES core_os daemon_log
            ARGUMENTS --gtest_filter=AnyLog.*)
target_include_directories(log_contract_test PRIVATE ../daemon)
