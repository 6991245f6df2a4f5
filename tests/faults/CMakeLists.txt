add_executable(fault_simulation
  executor.cc forwarder.cc machine.cc main.cc plane.cc referee.cc remote.cc world.cc)
target_link_libraries(fault_simulation PRIVATE daemon_federation daemon_link_core test_cluster)
set_target_properties(fault_simulation PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
armada_sources(fault_simulation)
add_test(NAME fault_simulation COMMAND fault_simulation)
