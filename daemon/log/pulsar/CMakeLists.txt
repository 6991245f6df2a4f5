armada_protos(daemon_log_pulsar_protos SOURCES entries.proto)

armada_library(daemon_log_pulsar
  SOURCES admin.cc archives.cc checkpoints.cc client.cc fold.cc lead.cc libpulsar.cc pieces.cc
          policies.cc presence.cc pulsar_log.cc reader.cc session.cc tail.cc
  PUBLIC daemon_json daemon_log daemon_log_pulsar_protos
  PRIVATE core_http core_os daemon_logging ${CMAKE_DL_LIBS})

# Only the client's headers: the library is loaded when it is first needed. Beside them may lie those
# of another protobuf, Abseil and OpenSSL, which must stay out of sight.
set(pulsar_headers "${CMAKE_CURRENT_BINARY_DIR}/client")
file(MAKE_DIRECTORY "${pulsar_headers}")
file(CREATE_LINK "${PULSAR_INCLUDE_DIR}/pulsar" "${pulsar_headers}/pulsar" SYMBOLIC)
target_include_directories(daemon_log_pulsar SYSTEM PRIVATE "${pulsar_headers}")
