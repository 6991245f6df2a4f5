#pragma once

// A control plane's own certificates, and trust in one by its fingerprint. All texts are PEM. A
// chain begins with the server's certificate. A host is a name, or an IP address with no brackets.

#include <span>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace armada {

struct KeyPair {
  std::string certificate;
  std::string key;
};

// An authority that is to sign for one control plane and nothing else.
StatusOr<KeyPair> MakeAuthority();
// Its `certificate` is a chain that ends with the authority's.
StatusOr<KeyPair> IssueServerCertificate(const KeyPair& authority,
                                         std::span<const std::string> hosts);

// Whether the key is that of the first certificate.
bool IsPair(const KeyPair& pair);
bool IsValidFor(std::string_view chain, const std::string& host);
// Whether a client that has only the system's authorities would accept it.
bool IsPubliclyTrusted(std::string_view chain, const std::string& host);

// The SHA-256 of the chain's last certificate, which is the one that outlasts most renewals.
StatusOr<std::string> FingerprintOfRoot(std::string_view chain);
// As 64 digits in lower case. It may have colons, as OpenSSL prints it, and begin "sha256:".
StatusOr<std::string> ParseFingerprint(std::string_view text);

// That `chain` leads to the certificate with this fingerprint. It must also be for `host`, unless
// that certificate is the server's own or is from MakeAuthority: no other server can then pass.
Status VerifyPinned(std::string_view chain, std::string_view fingerprint, const std::string& host);

}  // namespace armada
