armada_library(daemon_rest
  SOURCES endpoints.cc openapi.cc requests.cc rest_api.cc
  PUBLIC daemon_http
  PRIVATE common_protos core_codec core_os)
