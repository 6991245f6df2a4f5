#include "core/login/token.h"

#include <algorithm>
#include <thread>

#include <absl/strings/escaping.h>

#include "core/api/codec/diagnostics.h"
#include "core/api/codec/scalars.h"
#include "core/api/codec/unicode.h"
#include "core/base/files.h"
#include "core/base/text.h"

namespace armada {
namespace {

constexpr Duration kRenewalMargin = std::chrono::seconds(30);
constexpr double kLatestExpirySeconds = 1e11;

// The signature is the server's to check.
std::optional<Time> JwtExpiry(std::string_view token) {
  const std::vector<std::string_view> parts = Split(token, '.');
  std::string claims;
  if (parts.size() != 3 || !absl::WebSafeBase64Unescape(std::string(parts[1]), &claims)) return {};
  const double seconds = ParseYamlFloat(JsonText(*ParseJsonObject(claims), "exp")).value_or(0);
  if (!(seconds > 0 && seconds < kLatestExpirySeconds)) return {};
  return Time(std::chrono::seconds(static_cast<std::int64_t>(seconds)));
}

}  // namespace

StatusOr<Token> MakeToken(std::string_view text, Time now, std::optional<Duration> lifetime) {
  Token token{.access = std::string(Trim(text))};
  if (token.access.empty()) return Unauthenticated("the token is empty");
  if (token.access.size() > kMaxTokenBytes) {
    return Unauthenticated("the token is over {} bytes", kMaxTokenBytes);
  }
  if (!std::ranges::all_of(token.access, [](char c) { return c > ' ' && c <= '~'; })) {
    return Unauthenticated(
        "the token has a space, a line break or a character that is not ASCII; give the token "
        "alone, with no 'Bearer'");
  }
  if (const std::optional<Time> expiry = lifetime ? now + *lifetime : JwtExpiry(token.access)) {
    token.expires_at = *expiry;
    token.renew_at = *expiry - std::clamp((*expiry - now) / 2, Duration::zero(), kRenewalMargin);
  }
  return token;
}

StatusOr<std::string> ReadTokenFile(const std::string& path) {
  StatusOr<std::string> text = ReadFile(path, kMaxTokenBytes);
  if (text.ok()) text = NormalizeText(*std::move(text), Diagnostics(path, /*strict=*/true));
  if (!text.ok()) return InvalidArgument("{}", Message(text.status()));
  StatusOr<Token> token = MakeToken(*text, Time());
  if (!token.ok()) return InvalidArgument("{}: {}", Printable(path), Message(token.status()));
  return std::move(token->access);
}

bool Patience::Sleep(Duration time) const {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point until = Clock::now() + time;
  while (!spent() && Clock::now() < until) {
    std::this_thread::sleep_until(
        std::min(until, Clock::now() + std::chrono::milliseconds(kStepMs)));
  }
  return !spent();
}

YamlNode::Ptr ParseJsonObject(std::string_view text) {
  if (Trim(text).starts_with('{')) {
    if (StatusOr<YamlNode::Ptr> root = ParseYaml(text, "JSON"); root.ok()) return *std::move(root);
  }
  return std::make_shared<const YamlNode>();
}

std::string JsonText(const YamlNode& object, std::string_view key) {
  const YamlNode* member = object.Find(key);
  return member != nullptr && member->kind == YamlNode::Kind::kScalar ? member->text : "";
}

std::string Base64Url(std::string_view bytes) {
  return absl::WebSafeBase64Escape({bytes.data(), bytes.size()});
}

}  // namespace armada
