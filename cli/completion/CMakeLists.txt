armada_library(cli_completion
  SOURCES names.cc offers.cc scripts.cc shell_words.cc
  PUBLIC cli_client cli_ui
  PRIVATE admin_protos fleet_protos remotes_protos)
