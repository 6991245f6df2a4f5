armada_library(daemon_views
  SOURCES archive.cc job_changes.cc projection.cc removal.cc view_reader.cc views.cc
          origin.cc spark_rows.cc transition_counter.cc
  PUBLIC daemon_log daemon_notify daemon_sqlite log_protos spark_protos
  PRIVATE dep::zlib history_protos daemon_logging)
