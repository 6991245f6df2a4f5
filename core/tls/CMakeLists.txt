armada_dependency(libcrypto libcrypto)

armada_library(core_tls SOURCES certificates.cc digest.cc PUBLIC core_base PRIVATE dep::libcrypto)
