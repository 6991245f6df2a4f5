armada_dependency(crypt libxcrypt)
armada_dependency(jose cjose jansson libcrypto)

armada_library(daemon_auth
  SOURCES
    auth_settings.cc authenticator.cc jwt.cc open_id.cc password_prompt.cc
    passwords.cc provider_keys.cc secrets.cc token_review.cc waiting_room.cc
  PUBLIC core_base core_config daemon_json
  PRIVATE core_codec core_http core_os core_tls dep::crypt dep::jose dep::re2 daemon_logging)
