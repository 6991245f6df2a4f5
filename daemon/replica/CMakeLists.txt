armada_protos(replica_protos SOURCES replica.proto)

armada_library(daemon_replica
  SOURCES dispatcher.cc leader_link.cc replica.cc streams.cc
  PUBLIC control_protos core_rpc daemon_host daemon_rpc daemon_views replica_protos
  PRIVATE core_os core_spec core_tls daemon_link dep::grpc daemon_logging)
