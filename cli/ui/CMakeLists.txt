armada_library(cli_ui
  SOURCES
    command.cc command_line.cc display.cc job_text.cc progress.cc screen.cc table.cc
    terminal.cc
  PUBLIC control_protos core_codec core_os
  PRIVATE CLI11::CLI11)
