#include "core/tls/digest.h"

#include <openssl/sha.h>

#include <absl/strings/escaping.h>

#include "core/base/check.h"

namespace armada {

std::string Sha256(std::string_view data) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  CHECK(SHA256(reinterpret_cast<const unsigned char*>(data.data()), data.size(),
               reinterpret_cast<unsigned char*>(digest.data())) != nullptr,
        "OpenSSL cannot compute SHA-256");
  return digest;
}

std::string Sha256Hex(std::string_view data) { return absl::BytesToHexString(Sha256(data)); }

}  // namespace armada
