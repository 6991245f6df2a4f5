armada_library(daemon_blobs
  SOURCES folder_store.cc keys.cc
  PUBLIC daemon_notify)
