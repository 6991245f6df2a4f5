#include "daemon/auth/secrets.h"

#include <openssl/crypto.h>

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include "core/os/system.h"

namespace armada {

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
