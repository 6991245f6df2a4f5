#include "core/login/token.h"

#include <openssl/sha.h>

#include <algorithm>
#include <thread>

#include <absl/strings/escaping.h>

#include "core/api/codec/diagnostics.h"
#include "core/api/codec/scalars.h"
#include "core/api/codec/unicode.h"
#include "core/base/check.h"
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
  if (token.access.empty()) return LoginFailure("the token is empty");
  if (token.access.size() > kMaxTokenBytes) {
    return LoginFailure("the token is over {} bytes", kMaxTokenBytes);
  }
  if (!std::ranges::all_of(token.access, [](char c) { return c > ' ' && c <= '~'; })) {
    return LoginFailure(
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

std::string JsonQuote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    if (static_cast<unsigned char>(c) < ' ') {
      quoted += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      quoted += c;
    }
  }
  return quoted + '"';
}

std::string Base64Url(std::string_view bytes) {
  return absl::WebSafeBase64Escape({bytes.data(), bytes.size()});
}

std::string Sha256Digest(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  CHECK(SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
               reinterpret_cast<unsigned char*>(digest.data())) != nullptr,
        "OpenSSL cannot compute SHA-256");
  return digest;
}

}  // namespace armada
