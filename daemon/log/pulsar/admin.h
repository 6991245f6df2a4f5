#pragma once

// Pulsar's admin API, for the topics of one namespace.

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/json/json_value.h"
#include "daemon/log/shared_log.h"

namespace armada::pulsar {

// Pulsar keeps a message until every subscription has acknowledged it. Nobody consumes from this
// one, so it holds all after the place that we set it to.
constexpr std::string_view kKeeper = "armada-keeper";

// Of a message in its topic.
struct Place {
  std::uint64_t ledger = 0;
  std::uint64_t entry = 0;

  auto operator<=>(const Place&) const = default;
};

std::optional<Place> PlaceOf(const std::string& message_id);

// Thread-safe. A topic is named without its tenant and namespace.
class Admin {
 public:
  static constexpr Duration kPatience = std::chrono::seconds(15);

  static StatusOr<Admin> Make(const LogSettings& settings, const std::atomic<bool>& abandoned);

  const std::string& space() const { return space_; }  // "tenant/namespace".
  const std::string& log_topic() const { return log_topic_; }
  std::string pulse_topic() const { return log_topic_ + "-heartbeats"; }
  std::string FullName(std::string_view topic) const;

  // `path` follows /admin/v2/. kNotFound, kAlreadyExists and kPermissionDenied are as in HTTP.
  StatusOr<JsonValue> Call(std::string_view method, std::string_view path,
                           std::optional<std::string> body = std::nullopt,
                           Duration at_most = kPatience) const;
  // `rest` follows the topic's own path.
  StatusOr<JsonValue> CallTopic(std::string_view method, std::string_view topic,
                                std::string_view rest,
                                std::optional<std::string> body = std::nullopt,
                                Duration at_most = kPatience) const;

  // Creates it unless it is there. kFailedPrecondition if it has partitions.
  Status EnsureTopic(std::string_view topic) const;
  // Has Pulsar keep all of its messages, unless it does already.
  Status Keep(std::string_view topic) const;
  // Lets Pulsar delete those before this one.
  Status KeepFrom(std::string_view topic, const std::string& message_id) const;
  // None if it is empty, or Pulsar does not soon say.
  std::optional<Place> FindLastMessage(std::string_view topic) const;

 private:
  Admin(const LogSettings& settings, const std::atomic<bool>& abandoned)
      : settings_(&settings), abandoned_(&abandoned) {}

  const LogSettings* settings_;
  const std::atomic<bool>* abandoned_;
  std::string space_;
  std::string log_topic_;
};

}  // namespace armada::pulsar
