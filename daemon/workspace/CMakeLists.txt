armada_library(daemon_workspace
  SOURCES outputs.cc plan.cc snapshot_copy.cc snapshots.cc step.cc
  PUBLIC core_git core_spec daemon_blobs daemon_supervisor)
