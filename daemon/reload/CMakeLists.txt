armada_library(daemon_reload
  SOURCES config_url.cc reload_settings.cc reloader.cc sns.cc
  PUBLIC control_protos core_config daemon_http
  PRIVATE core_codec core_git core_http core_os core_s3 core_spec daemon_json dep::libcrypto dep::re2
          daemon_logging)
