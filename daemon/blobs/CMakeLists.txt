armada_library(daemon_blobs
  SOURCES blob_settings.cc blob_store.cc copy_blobs.cc folder_store.cc folder_watcher.cc
          key_locks.cc keys.cc object_cache.cc s3_index.cc s3_store.cc s3_uploads.cc
  PUBLIC core_s3 daemon_notify
  PRIVATE core_config core_os core_spec daemon_logging)
