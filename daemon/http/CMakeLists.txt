set(Boost_USE_STATIC_LIBS ${ARMADA_STATIC})
find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS url)
armada_dependency(tls libssl libcrypto)

armada_library(daemon_http
  SOURCES
    browser_guard.cc heads.cc message.cc routes.cc server.cc tls.cc url.cc
  PUBLIC daemon_rpc
  PRIVATE core_codec core_os Boost::url dep::tls daemon_logging)
target_compile_definitions(daemon_http PRIVATE BOOST_ASIO_NO_DEPRECATED)
