armada_library(core_scheduler
  SOURCES explain.cc fair_scheduler.cc placement.cc
  PUBLIC core_jobdb)
