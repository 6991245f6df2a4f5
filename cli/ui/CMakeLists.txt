armada_library(cli_ui
  SOURCES command.cc command_line.cc job_text.cc table.cc terminal.cc
  PUBLIC control_protos core_os
  PRIVATE CLI11::CLI11 core_codec)
