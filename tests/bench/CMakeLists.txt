add_executable(scheduler_bench scheduler_bench.cc)
target_link_libraries(scheduler_bench PRIVATE core_engine)
set_target_properties(scheduler_bench PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
armada_sources(scheduler_bench)

add_executable(simulated_executors simulated_executors.cc)
target_link_libraries(simulated_executors PRIVATE core_os daemon_link spdlog::spdlog)
set_target_properties(simulated_executors PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
armada_sources(simulated_executors)

add_executable(spawn_loop spawn_loop.cc)
target_link_libraries(spawn_loop PRIVATE core_base)
set_target_properties(spawn_loop PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
armada_sources(spawn_loop)

add_library(slow_sync MODULE slow_sync.cc)
armada_sources(slow_sync)
