armada_library(daemon_cluster
  SOURCES assignments.cc executor_input.cc hub.cc
  PUBLIC daemon_auth daemon_host daemon_views link_protos
  PRIVATE core_os daemon_logging)
