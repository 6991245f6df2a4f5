armada_library(core_scheduler
  SOURCES
    evictor.cc explain.cc failures.cc fair_scheduler.cc fleet.cc forecast.cc matching.cc placer.cc
    reports.cc reservations.cc room.cc round.cc shares.cc submit_check.cc
  PUBLIC core_jobdb)
