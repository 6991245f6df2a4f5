#pragma once

// Tokens, and what the ways to get them share.

#include <atomic>
#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "core/api/codec/yaml.h"
#include "core/base/status.h"
#include "core/base/time.h"

namespace armada {

inline constexpr std::size_t kMaxTokenBytes = 65536;
// The longest wait for a person, or for a command that may be waiting for one.
inline constexpr std::chrono::minutes kLoginPatience(10);

struct Token {
  std::string access;  // Empty if there is none.
  std::string refresh;
  Time renew_at = Time::max();  // Early enough for a call that starts before it to be accepted.
  Time expires_at = Time::max();

  bool IsFresh(Time now) const { return !access.empty() && now < renew_at; }
};

// Trims `text`, and refuses what a header cannot carry. With no `lifetime`, a JWT's own expiry
// counts, and any other token lasts until it is refused.
StatusOr<Token> MakeToken(std::string_view text, Time now, std::optional<Duration> lifetime = {});

// Errors are kInvalidArgument.
StatusOr<std::string> ReadTokenFile(const std::string& path);

// A wait with an end, to be spent in short steps.
class Patience {
 public:
  Patience(Duration limit, const std::atomic<bool>* cancelled)
      : end_(std::chrono::steady_clock::now() + limit), cancelled_(cancelled) {}

  static constexpr int kStepMs = 200;

  bool spent() const {
    return std::chrono::steady_clock::now() >= end_ || (cancelled_ != nullptr && *cancelled_);
  }

  // False if patience ran out first.
  bool Sleep(Duration time) const;

 private:
  std::chrono::steady_clock::time_point end_;
  const std::atomic<bool>* cancelled_;
};

// Any other text reads as an empty object: a parser's error would quote it, secrets and all.
YamlNode::Ptr ParseJsonObject(std::string_view text);
// Empty unless the member is a string, a number or a boolean.
std::string JsonText(const YamlNode& object, std::string_view key);

// With no padding.
std::string Base64Url(std::string_view bytes);

}  // namespace armada
