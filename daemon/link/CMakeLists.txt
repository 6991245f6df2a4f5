# A runtime needs only the first.
armada_library(daemon_link_core
  SOURCES lease.cc port_calls.cc run_table.cc
  PUBLIC core_base daemon_notify link_protos
  PRIVATE core_http core_os daemon_logging)

armada_library(daemon_link
  SOURCES control_plane.cc grpc_uplink.cc pinning.cc
  PUBLIC core_login daemon_link_core
  PRIVATE core_os core_rpc core_tls dep::grpc daemon_logging)
