armada_library(cli_client
  SOURCES client.cc connection.cc launcher.cc target.cc
  PUBLIC core_os dep::protobuf
  PRIVATE core_codec dep::grpc)
