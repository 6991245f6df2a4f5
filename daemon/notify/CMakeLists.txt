armada_library(daemon_notify
  SOURCES doorbell.cc notifier.cc workers.cc
  PUBLIC core_base)
