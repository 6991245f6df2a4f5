#pragma once

#include <pulsar/c/authentication.h>
#include <pulsar/c/client.h>

#include "core/base/status.h"

#define ARMADA_PULSAR_FUNCTIONS(X)                      \
  X(authentication_free)                                \
  X(authentication_token_create_with_supplier)          \
  X(client_close_async)                                 \
  X(client_configuration_create)                        \
  X(client_configuration_free)                          \
  X(client_configuration_set_auth)                      \
  X(client_configuration_set_logger_t)                  \
  X(client_configuration_set_operation_timeout_seconds) \
  X(client_configuration_set_stats_interval_in_seconds) \
  X(client_configuration_set_tls_trust_certs_file_path) \
  X(client_configuration_set_validate_hostname)         \
  X(client_create)                                      \
  X(client_create_producer_async)                       \
  X(client_create_reader_async)                         \
  X(client_free)                                        \
  X(message_create)                                     \
  X(message_free)                                       \
  X(message_get_data)                                   \
  X(message_get_length)                                 \
  X(message_get_message_id)                             \
  X(message_id_deserialize)                             \
  X(message_id_earliest)                                \
  X(message_id_free)                                    \
  X(message_id_latest)                                  \
  X(message_id_serialize)                               \
  X(message_set_content)                                \
  X(producer_close_async)                               \
  X(producer_configuration_create)                      \
  X(producer_configuration_free)                        \
  X(producer_configuration_set_access_mode)             \
  X(producer_configuration_set_batching_enabled)        \
  X(producer_configuration_set_send_timeout)            \
  X(producer_free)                                      \
  X(producer_is_connected)                              \
  X(producer_send_async)                                \
  X(reader_close_async)                                 \
  X(reader_configuration_create)                        \
  X(reader_configuration_free)                          \
  X(reader_configuration_set_receiver_queue_size)       \
  X(reader_free)                                        \
  X(reader_has_message_available)                       \
  X(reader_is_connected)                                \
  X(reader_read_next_with_timeout)                      \
  X(result_str)

namespace armada::pulsar {

// The functions that we use of the client's C interface. Loaded on first use and out of sight of
// the program, the library can have a protobuf and an OpenSSL of its own.
struct Libpulsar {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is declared.
#define ARMADA_PULSAR_DECLARE(name) decltype(&pulsar_##name) name;
  ARMADA_PULSAR_FUNCTIONS(ARMADA_PULSAR_DECLARE)
#undef ARMADA_PULSAR_DECLARE
};

// Thread-safe. It stays loaded.
const StatusOr<Libpulsar>& LoadLibpulsar();

}  // namespace armada::pulsar
