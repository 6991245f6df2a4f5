armada_library(core_engine
  SOURCES
    admission.cc bulk_scope.cc dependencies.cc engine.cc forwards.cc journal.cc leases_ahead.cc mirror.cc
    node_changes.cc node_health.cc retries.cc runs.cc start_gate.cc
  PUBLIC core_scheduler)
