armada_library(daemon_rpc
  SOURCES grpc_server.cc port.cc router.cc socket_listener.cc
  PUBLIC daemon_auth daemon_notify dep::protobuf
  PRIVATE core_os dep::grpc spdlog::spdlog)
