armada_library(cli_client
  SOURCES client.cc config_edit.cc config_files.cc connection.cc launcher.cc target.cc
  PUBLIC core_codec core_login core_os dep::protobuf
  PRIVATE core_config dep::grpc dep::yaml)
