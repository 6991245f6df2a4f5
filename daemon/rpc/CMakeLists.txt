armada_protos(standard_protos SOURCES health.proto reflection.proto)

armada_library(daemon_rpc
  SOURCES grpc_server.cc gzip.cc listening.cc port.cc router.cc socket_listener.cc
          standard_services.cc
  PUBLIC daemon_auth daemon_notify dep::protobuf
  PRIVATE core_os dep::grpc dep::zlib daemon_logging standard_protos)
