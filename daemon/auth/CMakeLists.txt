armada_dependency(crypt libxcrypt)

armada_library(daemon_auth
  SOURCES auth_settings.cc authenticator.cc passwords.cc secrets.cc
  PUBLIC core_base core_config
  PRIVATE dep::crypt dep::grpc dep::re2)
