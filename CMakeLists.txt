cmake_minimum_required(VERSION 3.25)
project(armada VERSION 0.1.0 LANGUAGES CXX)

option(ARMADA_TESTS "Build the unit tests" OFF)
option(ARMADA_WERROR "Treat compiler warnings as errors" OFF)
option(ARMADA_STATIC "Link gRPC and the libraries under it statically, for a fast start" ON)
option(ARMADA_UNITY "Compile the sources of a folder in batches, which takes half the time" ON)
option(ARMADA_PULSAR "Support an event log in Pulsar, if its client's headers are found" ON)
set(ARMADA_SANITIZE "" CACHE STRING "Sanitisers to build with, as -fsanitize takes them")

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(core)
add_subdirectory(web)
add_subdirectory(daemon)
add_subdirectory(cli)
armada_cold(
  admin_protos executor_api_protos fleet_protos join_protos kubernetes_protos kubernetes_usage_protos
  lookout_protos remotes_protos report_protos retention_protos spark_protos spark_runs_protos
  core_config core_git core_http core_login core_s3 core_tls
  daemon_agent daemon_app daemon_auth daemon_blobs daemon_executorapi daemon_federation daemon_http
  daemon_kubernetes_api daemon_kubernetes_cluster kubernetes_objects daemon_kubernetes_runtime
  daemon_machine daemon_metrics daemon_reload daemon_replica daemon_rest daemon_retention daemon_spark
  daemon_workspace armadad
  cli_client cli_commands cli_completion cli_doctor)
include(cmake/Packaging.cmake)

if(ARMADA_TESTS)
  enable_testing()
  add_subdirectory(tests/bench)
  add_subdirectory(tests/faults)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/unit)
endif()
