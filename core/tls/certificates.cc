#include "core/tls/certificates.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include "core/base/text.h"

namespace armada {
namespace {

constexpr std::string_view kOwnAuthority = "Armada control plane authority";
constexpr int kLifetimeDays = 30 * 365;
constexpr int kClockSlackDays = 2;
constexpr int kSerialBits = 127;

template <auto kFree>
struct Freer {
  void operator()(auto* object) const { kFree(object); }
};
template <typename T, auto kFree>
using Owned = std::unique_ptr<T, Freer<kFree>>;
using Certificate = Owned<X509, X509_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using Buffer = Owned<BIO, BIO_free>;
using Store = Owned<X509_STORE, X509_STORE_free>;
using Chain = std::vector<Certificate>;

void FreeStack(STACK_OF(X509) * stack) { sk_X509_free(stack); }

// Or OpenSSL would ask the terminal.
int NoPassword(char*, int, int, void*) { return 0; }

Buffer Reading(std::string_view text) {
  return Buffer(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

std::string TextOf(const Buffer& buffer) {
  char* data = nullptr;
  const auto size = static_cast<std::size_t>(BIO_get_mem_data(buffer.get(), &data));
  return {data, size};
}

Chain ReadChain(std::string_view text) {
  Chain chain;
  const Buffer buffer = Reading(text);
  while (X509* next =
             buffer ? PEM_read_bio_X509(buffer.get(), nullptr, NoPassword, nullptr) : nullptr) {
    chain.emplace_back(next);
  }
  ERR_clear_error();  // A TLS connection on this thread would take it for its own.
  return chain;
}

Key ReadKey(std::string_view text) {
  const Buffer buffer = Reading(text);
  return Key(buffer ? PEM_read_bio_PrivateKey(buffer.get(), nullptr, NoPassword, nullptr)
                    : nullptr);
}

std::string Fingerprint(const Certificate& certificate) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  X509_digest(certificate.get(), EVP_sha256(), digest.data(), &size);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), size});
}

bool Names(const Certificate& certificate, const std::string& host) {
  return X509_check_ip_asc(certificate.get(), host.c_str(), 0) == 1 ||
         X509_check_host(certificate.get(), host.data(), host.size(), 0, nullptr) == 1;
}

bool IsOwnAuthority(const Certificate& certificate) {
  std::array<char, 100> name{};
  X509_NAME_get_text_by_NID(X509_get_subject_name(certificate.get()), NID_commonName, name.data(),
                            name.size());
  return name.data() == kOwnAuthority;
}

// Null if the chain is sound.
const char* FaultOf(const Chain& chain, const Store& trusted) {
  const Owned<STACK_OF(X509), FreeStack> others(sk_X509_new_null());
  for (const Certificate& certificate : chain) sk_X509_push(others.get(), certificate.get());
  const Owned<X509_STORE_CTX, X509_STORE_CTX_free> context(X509_STORE_CTX_new());
  const bool sound =
      X509_STORE_CTX_init(context.get(), trusted.get(), chain.front().get(), others.get()) == 1 &&
      X509_STORE_CTX_set_purpose(context.get(), X509_PURPOSE_SSL_SERVER) == 1 &&
      X509_verify_cert(context.get()) == 1;
  ERR_clear_error();
  return sound ? nullptr : X509_verify_cert_error_string(X509_STORE_CTX_get_error(context.get()));
}

bool AddHosts(X509* certificate, std::span<const std::string> hosts) {
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> names(GENERAL_NAMES_new());
  for (const std::string& host : hosts) {
    GENERAL_NAME* name = a2i_GENERAL_NAME(nullptr, nullptr, nullptr, GEN_IPADD, host.c_str(), 0);
    if (name == nullptr)
      name = a2i_GENERAL_NAME(nullptr, nullptr, nullptr, GEN_DNS, host.c_str(), 0);
    if (name == nullptr || sk_GENERAL_NAME_push(names.get(), name) <= 0) return false;
  }
  return X509_add1_ext_i2d(certificate, NID_subject_alt_name, names.get(), 0, 0) == 1;
}

// With no issuer it makes an authority.
StatusOr<KeyPair> Make(X509* issuer, EVP_PKEY* issuer_key, std::span<const std::string> hosts) {
  const bool authority = issuer == nullptr;
  const Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  const Certificate owner(X509_new());
  X509* made = owner.get();
  if (authority) {
    issuer = made;
    issuer_key = key.get();
  }
  const auto extend = [&](int kind, const char* value) {
    X509V3_CTX context{};
    X509V3_set_ctx(&context, issuer, made, nullptr, nullptr, 0);
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, kind, value));
    return extension && X509_add_ext(made, extension.get(), -1) == 1;
  };
  const std::string name(authority ? kOwnAuthority : "Armada control plane");
  const Owned<BIGNUM, BN_free> serial(BN_new());
  const Buffer certificate_text(BIO_new(BIO_s_mem()));
  const Buffer key_text(BIO_new(BIO_s_mem()));
  const bool done =
      key && X509_set_version(made, X509_VERSION_3) == 1 &&
      BN_rand(serial.get(), kSerialBits, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
      BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(made)) != nullptr &&
      X509_time_adj_ex(X509_getm_notBefore(made), -kClockSlackDays, 0, nullptr) != nullptr &&
      X509_time_adj_ex(X509_getm_notAfter(made), kLifetimeDays, 0, nullptr) != nullptr &&
      X509_NAME_add_entry_by_NID(X509_get_subject_name(made), NID_commonName, MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1,
                                 0) == 1 &&
      X509_set_issuer_name(made, X509_get_subject_name(issuer)) == 1 &&
      X509_set_pubkey(made, key.get()) == 1 && extend(NID_subject_key_identifier, "hash") &&
      extend(NID_basic_constraints,
             authority ? "critical,CA:TRUE,pathlen:0" : "critical,CA:FALSE") &&
      extend(NID_key_usage, authority ? "critical,keyCertSign" : "critical,digitalSignature") &&
      (authority || (extend(NID_authority_key_identifier, "keyid") &&
                     extend(NID_ext_key_usage, "serverAuth") && AddHosts(made, hosts))) &&
      X509_sign(made, issuer_key, EVP_sha256()) > 0 &&
      PEM_write_bio_X509(certificate_text.get(), made) == 1 &&
      (authority || PEM_write_bio_X509(certificate_text.get(), issuer) == 1) &&
      PEM_write_bio_PrivateKey(key_text.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) ==
          1;
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  if (done) return KeyPair{TextOf(certificate_text), TextOf(key_text)};
  return FailedPrecondition("OpenSSL cannot make a certificate ({}); set server.tls to your own",
                            reason == nullptr ? "it gives no reason" : reason);
}

}  // namespace

StatusOr<KeyPair> MakeAuthority() { return Make(nullptr, nullptr, {}); }

StatusOr<KeyPair> IssueServerCertificate(const KeyPair& authority,
                                         std::span<const std::string> hosts) {
  if (!IsPair(authority)) {
    return FailedPrecondition("the authority's certificate and key are damaged, or are not a pair");
  }
  return Make(ReadChain(authority.certificate).front().get(), ReadKey(authority.key).get(), hosts);
}

bool IsPair(const KeyPair& pair) {
  const Key key = ReadKey(pair.key);
  const Chain chain = ReadChain(pair.certificate);
  const bool paired =
      key && !chain.empty() && X509_check_private_key(chain.front().get(), key.get()) == 1;
  ERR_clear_error();
  return paired;
}

bool IsValidFor(std::string_view chain, const std::string& host) {
  const Chain read = ReadChain(chain);
  return !read.empty() && Names(read.front(), host) &&
         X509_cmp_current_time(X509_get0_notAfter(read.front().get())) > 0;
}

bool IsPubliclyTrusted(std::string_view chain, const std::string& host) {
  const Store trusted(X509_STORE_new());
  X509_STORE_set_default_paths(trusted.get());
  const Chain read = ReadChain(chain);
  return !read.empty() && Names(read.front(), host) && FaultOf(read, trusted) == nullptr;
}

StatusOr<std::string> FingerprintOfRoot(std::string_view chain) {
  const Chain read = ReadChain(chain);
  if (read.empty()) return FailedPrecondition("it has no certificate; give a PEM file");
  return Fingerprint(read.back());
}

StatusOr<std::string> ParseFingerprint(std::string_view text) {
  std::string digits = Lower(Trim(text));
  if (constexpr std::string_view kPrefix = "sha256:"; digits.starts_with(kPrefix)) {
    digits.erase(0, kPrefix.size());
  }
  std::erase(digits, ':');
  if (digits.size() == 64 && std::ranges::all_of(digits, absl::ascii_isxdigit)) return digits;
  return InvalidArgument(
      "this is not a fingerprint of 64 hexadecimal digits; copy the one that `armadactl cluster "
      "join-command` prints");
}

Status VerifyPinned(std::string_view chain, std::string_view fingerprint, const std::string& host) {
  const Chain read = ReadChain(chain);
  const auto pinned = std::ranges::find(read, fingerprint, Fingerprint);
  if (pinned == read.end()) {
    return FailedPrecondition(
        "its certificate does not match the pinned fingerprint; check the address, or if the "
        "certificate was replaced, join again with a command from `armadactl cluster "
        "join-command`");
  }
  const Store trusted(X509_STORE_new());
  X509_STORE_add_cert(trusted.get(), pinned->get());
  X509_STORE_set_flags(trusted.get(), X509_V_FLAG_PARTIAL_CHAIN);
  if (const char* fault = FaultOf(read, trusted)) {
    return FailedPrecondition("its certificate is not valid ({}); check it, and this clock", fault);
  }
  if (Fingerprint(read.front()) == fingerprint || IsOwnAuthority(*pinned) ||
      Names(read.front(), host)) {
    return OkStatus();
  }
  return FailedPrecondition("its certificate is not for {}; use a name that the certificate has",
                            Excerpt(host));
}

}  // namespace armada
