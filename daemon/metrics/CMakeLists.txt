armada_library(daemon_metrics
  SOURCES census.cc census_taker.cc exposition.cc labels.cc log_format.cc metrics_page.cc
          process_metrics.cc recorder.cc
  PUBLIC daemon_host daemon_http daemon_views
  PRIVATE core_codec core_config core_os daemon_replica daemon_server dep::grpc daemon_logging
          spdlog::spdlog)
