armada_library(daemon_auth
  SOURCES auth_settings.cc authenticator.cc
  PUBLIC core_base core_config)
