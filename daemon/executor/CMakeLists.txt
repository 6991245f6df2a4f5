armada_library(daemon_executor
  SOURCES abilities.cc accounts.cc container_options.cc container_plan.cc container_rules.cc gpus.cc
          local_executor.cc machine.cc pod_plan.cc pod_variables.cc process_runtime.cc
          runtime_check.cc supervisor_client.cc
  PUBLIC core_engine core_os core_spec daemon_blobs daemon_supervisor daemon_views daemon_workspace
  PRIVATE daemon_logging)
