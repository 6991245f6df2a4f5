armada_library(core_rpc
  SOURCES channel.cc connection.cc
  PUBLIC core_login
  PRIVATE core_os dep::grpc)
