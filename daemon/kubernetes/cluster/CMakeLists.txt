armada_protos(kubernetes_usage_protos SOURCES usage.proto)

armada_library(daemon_kubernetes_cluster
  SOURCES
    archive.cc checkout.cc log_cursor.cc node_forms.cc node_tracker.cc pod_logs.cc pod_source.cc
    pod_ports.cc pod_usage.cc
  PUBLIC core_spec daemon_kubernetes_api daemon_link_core daemon_notify
  PRIVATE core_codec core_os daemon_workspace kubernetes_usage_protos dep::zlib daemon_logging)
