armada_library(daemon_logging SOURCES logging.cc PUBLIC core_base PRIVATE spdlog::spdlog)
