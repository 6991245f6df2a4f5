armada_library(cli_client
  SOURCES client.cc config_edit.cc config_files.cc launcher.cc target.cc
  PUBLIC core_codec core_login core_os core_rpc dep::protobuf
  PRIVATE core_config dep::yaml)
