armada_library(daemon_retention
  SOURCES choice.cc compaction.cc inventory.cc prune_method.cc pruner.cc retention.cc
          snapshot_stock.cc
  PUBLIC daemon_server
  PRIVATE retention_protos daemon_logging)
