armada_library(daemon_machine
  SOURCES machine_runtime.cc run_files.cc shipment.cc shipper.cc snapshot_cache.cc
  PUBLIC daemon_executor daemon_link_core
  PRIVATE daemon_logging)
