#pragma once

// Messages that Amazon SNS posts to a subscribed URL.

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/base/time.h"

namespace armada {

// The one origin whose certificates vouch for a topic: its region's, or $AWS_ENDPOINT_URL_SNS.
StatusOr<std::string> SnsOriginOf(const std::string& topic);

// Thread-safe.
class SnsInbox {
 public:
  enum class News : std::uint8_t { kNotification, kSubscribed, kUnsubscribed };

  // Verifies the message, and confirms a subscription that it offers. Blocks.
  // kPermissionDenied unless it is the topic's, signed and recent.
  StatusOr<News> Receive(const std::string& topic, std::string_view body, Time now);

 private:
  StatusOr<std::string> Certificate(const std::string& url);

  std::mutex mutex_;
  std::string last_url_;
  std::string last_certificate_;
};

}  // namespace armada
