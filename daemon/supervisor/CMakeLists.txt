armada_protos(supervisor_protos SOURCES supervisor.proto PUBLIC common_protos)

armada_library(daemon_supervisor
  SOURCES account.cc cgroups.cc channel.cc container.cc container_usage.cc driver.cc
          engine_client.cc gpu_table.cc inherited_runs.cc launch.cc mounts.cc pod.cc processes.cc
          procfs.cc records.cc scratch.cc spawn.cc steps.cc supervisor.cc tag_filter.cc
  PUBLIC core_os supervisor_protos
  PRIVATE dep::zlib)
