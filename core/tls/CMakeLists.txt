armada_library(core_tls SOURCES certificates.cc PUBLIC core_base PRIVATE dep::libcrypto)
