armada_test(simulator_test
  SOURCES output_test.cc read_test.cc simulation_test.cc
  LIBRARIES core_simulator)
