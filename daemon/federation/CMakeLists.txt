armada_library(daemon_federation
  SOURCES
    event_news.cc event_reader.cc federation.cc federation_settings.cc ledger.cc liaison.cc
    log_copy.cc outgoing_jobs.cc remote_client.cc routing.cc set_readers.cc
    snapshot_sender.cc
  PUBLIC core_config core_rpc core_spec daemon_blobs daemon_host daemon_views
  PRIVATE core_codec admin_protos control_protos core_os daemon_workspace daemon_logging)
