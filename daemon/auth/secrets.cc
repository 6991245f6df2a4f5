#include "daemon/auth/secrets.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include "core/base/check.h"

namespace armada {

std::string RandomBytes(std::size_t count) {
  std::string bytes(count, '\0');
  CHECK(getentropy(bytes.data(), count) == 0, "the kernel gives no random bytes");
  return bytes;
}

std::string Sha256(std::string_view data) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  CHECK(SHA256(reinterpret_cast<const unsigned char*>(data.data()), data.size(),
               reinterpret_cast<unsigned char*>(digest.data())) != nullptr,
        "OpenSSL cannot compute SHA-256");
  return digest;
}

std::string Sha256Hex(std::string_view data) { return absl::BytesToHexString(Sha256(data)); }

std::string NewToken() { return "armada_" + absl::BytesToHexString(RandomBytes(32)); }

std::optional<std::string> DecodeBase64Url(std::string_view text) {
  const bool clean = std::ranges::all_of(text, [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '=';
  });
  std::string bytes;
  if (clean && absl::WebSafeBase64Unescape({text.data(), text.size()}, &bytes)) return bytes;
  return std::nullopt;
}

bool SameSecret(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace armada
