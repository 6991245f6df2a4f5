armada_library(daemon_notify
  SOURCES doorbell.cc notifier.cc
  PUBLIC core_base)
