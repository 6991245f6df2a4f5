armada_test(config_test SOURCES policy_reader_test.cc section_test.cc LIBRARIES core_config)
