armada_library(daemon_kubernetes_runtime
  SOURCES
    companion_set.cc kubernetes_runtime.cc kubernetes_settings.cc pod_checks.cc pod_creation.cc
    pod_outcome.cc pod_record.cc pod_run.cc pod_status.cc requester.cc surveys.cc task_loop.cc
  PUBLIC daemon_kubernetes_api daemon_kubernetes_cluster daemon_link_core kubernetes_objects
  PRIVATE core_codec core_config core_os dep::re2 daemon_logging)
