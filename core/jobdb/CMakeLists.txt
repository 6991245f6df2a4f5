armada_library(core_jobdb
  SOURCES job_db.cc snapshot.cc waiting_jobs.cc
  PUBLIC core_base log_protos)
