armada_test(base_test SOURCES base_test.cc LIBRARIES core_base)
