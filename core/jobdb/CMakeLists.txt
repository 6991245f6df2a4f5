armada_library(core_jobdb
  SOURCES
    conditions.cc departures.cc forwarding.cc holdings.cc holds.cc job_db.cc shape_table.cc
    snapshot.cc waiting_jobs.cc
  PUBLIC core_base log_protos)
