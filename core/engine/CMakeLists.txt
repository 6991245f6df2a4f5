armada_library(core_engine
  SOURCES admission.cc engine.cc journal.cc runs.cc
  PUBLIC core_scheduler)
