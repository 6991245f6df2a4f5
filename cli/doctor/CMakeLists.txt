armada_library(cli_doctor
  SOURCES
    daemon_checks.cc executors.cc lifetime.cc programs.cc server_check.cc state_folder.cc tools.cc
  PUBLIC cli_client
  PRIVATE control_protos core_git fleet_protos)
