#include "daemon/auth/jwt.h"

#include <cjose/jwk.h>
#include <cjose/jws.h>
#include <openssl/err.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "core/api/codec/emit.h"
#include "core/base/text.h"
#include "daemon/auth/secrets.h"

namespace armada {
namespace {

constexpr std::size_t kMinRsaBits = 2048;
constexpr std::size_t kMaxKeys = 100;  // A token that names no key is tried against each.
// A token is used the moment that it is issued, by a clock that may be ahead of ours.
constexpr double kClockSkewSeconds = 300;

struct Algorithm {
  std::string_view name;
  std::string_view key_kind;  // "RSA", or a curve.
};

// Neither `none` nor HMAC, with which a public key would serve as the secret.
constexpr auto kAlgorithms = std::to_array<Algorithm>({{"RS256", "RSA"},
                                                       {"RS384", "RSA"},
                                                       {"RS512", "RSA"},
                                                       {"PS256", "RSA"},
                                                       {"PS384", "RSA"},
                                                       {"PS512", "RSA"},
                                                       {"ES256", "P-256"},
                                                       {"ES384", "P-384"},
                                                       {"ES512", "P-521"}});

// Empty if the algorithm is not allowed.
std::string_view KeyKindFor(std::string_view algorithm) {
  const auto* found = std::ranges::find(kAlgorithms, algorithm, &Algorithm::name);
  return found == kAlgorithms.end() ? "" : found->key_kind;
}

using Jwk = std::unique_ptr<cjose_jwk_t, decltype(&cjose_jwk_release)>;

// Null if it is malformed or weak. The library is shown the public numbers and nothing else.
Jwk Import(const JsonValue& key) {
  const std::string type = key["kty"].Text();
  Jwk jwk(nullptr, cjose_jwk_release);
  if (type != "RSA" && type != "EC") return jwk;
  std::string json = R"({"kty":)" + JsonString(type);
  for (const char* name : type == "RSA" ? std::vector{"n", "e"} : std::vector{"crv", "x", "y"}) {
    const std::string value = key[name].Text();
    if (value.empty()) return jwk;
    json += fmt::format(R"(,"{}":{})", name, JsonString(value));
  }
  json += '}';
  cjose_err error{};
  jwk.reset(cjose_jwk_import(json.data(), json.size(), &error));
  if (jwk && type == "RSA" && cjose_jwk_get_keysize(jwk.get(), &error) < kMinRsaBits) jwk.reset();
  return jwk;
}

bool IsSignedBy(const Jwt& token, const Jwk& key) {
  cjose_err error{};
  const std::unique_ptr<cjose_jws_t, decltype(&cjose_jws_release)> jws(
      cjose_jws_import(token.text.data(), token.text.size(), &error), cjose_jws_release);
  const bool valid = jws && cjose_jws_verify(jws.get(), key.get(), &error);
  ERR_clear_error();  // Or the next TLS operation of this thread would take them for its own.
  return valid;
}

}  // namespace

std::optional<Jwt> Jwt::Parse(const std::string& text) {
  const std::vector<std::string_view> parts = Split(text, '.');
  if (parts.size() != 3 || !DecodeBase64Url(parts[2])) return std::nullopt;
  Jwt token{text, JsonValue::ParseObject(DecodeBase64Url(parts[0]).value_or("")),
            JsonValue::ParseObject(DecodeBase64Url(parts[1]).value_or(""))};
  if (!token.header.present() || !token.claims.present()) return std::nullopt;
  return token;
}

Status Jwt::CheckAlgorithm() const {
  if (KeyKindFor(algorithm()).empty()) {
    return Unauthenticated(
        "the token's algorithm '{}' is not accepted; have it signed with RS256, PS256, ES256 or "
        "their longer forms",
        Excerpt(algorithm()));
  }
  if (header["crit"].present()) {
    return Unauthenticated("the token needs an extension (crit) that this server lacks");
  }
  return text.ends_with('.') ? Unauthenticated("the token has no signature") : OkStatus();
}

Status Jwt::CheckLifetime(Time now) const {
  const double seconds = std::chrono::duration<double>(now.time_since_epoch()).count();
  const std::optional<double> expiry = claims["exp"].Number();
  if (!expiry) return Unauthenticated("the token has no expiry (exp); ask for one that has");
  if (seconds >= *expiry) return Unauthenticated("the token has expired; get a new one");
  const JsonValue start = claims["nbf"];
  if (start.present() && start.Number().value_or(*expiry) > seconds + kClockSkewSeconds) {
    return Unauthenticated("the token is not valid yet; compare its issuer's clock with ours");
  }
  return OkStatus();
}

struct KeySet::Key {
  std::string id;
  std::string kind;
  std::string algorithm;  // Empty for any that suits its kind.
  Jwk jwk;
};

KeySet KeySet::Read(const JsonValue& document) {
  KeySet set;
  for (const JsonValue& key : document["keys"].Items()) {
    if (key["use"].present() && key["use"].Text() != "sig") continue;
    Jwk jwk = Import(key);
    if (!jwk) continue;
    const std::string kind = key["kty"].Text() == "RSA" ? "RSA" : key["crv"].Text();
    set.keys_.push_back(
        std::make_shared<Key>(Key{key["kid"].Text(), kind, key["alg"].Text(), std::move(jwk)}));
    if (set.keys_.size() == kMaxKeys) break;
  }
  return set;
}

bool KeySet::Has(const std::string& key_id) const {
  return std::ranges::any_of(keys_, [&](const auto& key) { return key->id == key_id; });
}

bool KeySet::Verifies(const Jwt& token) const {
  const std::string id = token.key_id();
  const std::string algorithm = token.algorithm();
  return std::ranges::any_of(keys_, [&](const auto& key) {
    return (id.empty() || id == key->id) && key->kind == KeyKindFor(algorithm) &&
           (key->algorithm.empty() || key->algorithm == algorithm) && IsSignedBy(token, key->jwk);
  });
}

}  // namespace armada
