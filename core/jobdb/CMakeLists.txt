armada_library(core_jobdb
  SOURCES holdings.cc job_db.cc shape_table.cc snapshot.cc waiting_jobs.cc
  PUBLIC core_base log_protos)
