#include <array>
#include <string>
#include <utility>

#include <gtest/gtest.h>

#include "core/os/addresses.h"
#include "core/tls/certificates.h"

namespace armada {
namespace {

std::string ChainFrom(const KeyPair& authority) {
  const auto hosts = std::to_array<std::string>({"armada.example.com", "::1"});
  return IssueServerCertificate(authority, hosts).value().certificate;
}

TEST(Pin, HoldsForEveryCertificateOfItsAuthorityAndNoOther) {
  const KeyPair authority = MakeAuthority().value();
  const std::string pin = FingerprintOfRoot(ChainFrom(authority)).value();
  EXPECT_TRUE(VerifyPinned(ChainFrom(authority), pin, "any.example.com").ok());

  const std::string other = ChainFrom(MakeAuthority().value());
  EXPECT_FALSE(VerifyPinned(other, pin, "armada.example.com").ok());
  // The authority's certificate is public, so having it proves nothing.
  EXPECT_FALSE(VerifyPinned(other + authority.certificate, pin, "armada.example.com").ok());
  EXPECT_FALSE(VerifyPinned("", pin, "armada.example.com").ok());
}

TEST(Certificate, IsForItsHostsOnly) {
  const std::string chain = ChainFrom(MakeAuthority().value());
  EXPECT_TRUE(IsValidFor(chain, "armada.example.com"));
  EXPECT_TRUE(IsValidFor(chain, "::1"));
  EXPECT_FALSE(IsValidFor(chain, "example.com"));
  EXPECT_FALSE(IsPubliclyTrusted(chain, "armada.example.com"));
}

TEST(Endpoint, ReadsEachFormAndNothingElse) {
  for (const auto& [text, read] : {std::pair{"a.example", "a.example"},
                                   {"a.example:443", "a.example:443"},
                                   {":1", ":1"},
                                   {"::1", "[::1]"},
                                   {"[::1]", "[::1]"},
                                   {"[::1]:443", "[::1]:443"}}) {
    EXPECT_EQ(Endpoint::Parse(text).value().str(), read);
  }
  for (const char* text : {"", "a:", "a:65536", "a:b:1", "[a]:1", "a b", "a/b", "-a", "http://a"}) {
    EXPECT_FALSE(Endpoint::Parse(text).ok()) << text;
  }
}

}  // namespace
}  // namespace armada
