armada_library(core_login
  SOURCES
    callback_listener.cc command_token.cc credentials.cc grants.cc kubernetes_token.cc
    open_id_credentials.cc provider.cc remote_settings.cc token.cc token_cache.cc
  PUBLIC core_base core_http
  PRIVATE core_config core_os core_tls)
