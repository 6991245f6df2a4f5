#pragma once

// JSON Web Tokens, and the public keys that check them.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/base/time.h"
#include "daemon/json/json_value.h"

namespace armada {

// As it was written: nothing in it is true until its signature has been checked.
struct Jwt {
  std::string text;
  JsonValue header;
  JsonValue claims;

  static std::optional<Jwt> Parse(const std::string& text);

  std::string algorithm() const { return header["alg"].Text(); }
  std::string key_id() const { return header["kid"].Text(); }

  // kUnauthenticated unless it is signed in a way that only the holder of a private key can.
  Status CheckAlgorithm() const;
  // kUnauthenticated if it has expired, is not valid yet, or would never expire.
  Status CheckLifetime(Time now) const;
};

// Immutable, and cheap to copy.
class KeySet {
 public:
  // Reads a JWK set. Keys that are weak, of an unknown kind or not for signing are left out.
  static KeySet Read(const JsonValue& document);

  bool empty() const { return keys_.empty(); }
  bool Has(const std::string& key_id) const;
  // By the key that the token names or, if it names none, by any.
  bool Verifies(const Jwt& token) const;

 private:
  struct Key;

  std::vector<std::shared_ptr<const Key>> keys_;
};

}  // namespace armada
