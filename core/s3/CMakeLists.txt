armada_library(core_s3
  SOURCES access.cc client.cc signature.cc transport.cc xml.cc
  PUBLIC core_http
  PRIVATE core_os core_tls dep::libcrypto)
target_include_directories(core_s3 SYSTEM PRIVATE ${PC_curl_INCLUDE_DIRS})
