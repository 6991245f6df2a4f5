armada_library(daemon_views
  SOURCES projection.cc view_reader.cc views.cc
  PUBLIC daemon_log daemon_notify daemon_sqlite log_protos
  PRIVATE spdlog::spdlog)
