#include "daemon/http/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/stat.h>

#include <string_view>
#include <utility>

#include "core/base/text.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

std::string VersionOf(const std::string& path) {
  struct stat facts{};
  if (stat(path.c_str(), &facts) != 0) return "missing;";
  return fmt::format("{} {} {} {}.{};", facts.st_dev, facts.st_ino, facts.st_size,
                     facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec);
}

int ChooseProtocol(SSL*, const unsigned char** chosen, unsigned char* chosen_size,
                   const unsigned char* offers, unsigned offers_size, void*) {
  constexpr std::string_view kOurs = "\x08http/1.1";
  const int result = SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size,
                                           reinterpret_cast<const unsigned char*>(kOurs.data()),
                                           kOurs.size(), offers, offers_size);
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

}  // namespace

StatusOr<TlsContext> TlsContext::Load(const TlsFiles& files) {
  TlsContext context;
  context.files_ = files;
  RETURN_IF_ERROR(context.Refresh());
  return context;
}

SSL* TlsContext::NewSession() {
  if (const Status status = Refresh(); !status.ok()) {
    LogWarning("the HTTP port keeps its old certificate: {}", Message(status));
  }
  return SSL_new(context_.get());
}

Status TlsContext::Refresh() {
  const std::string version = VersionOf(files_.certificate) + VersionOf(files_.key);
  if (std::exchange(version_, version) == version) return OkStatus();
  RETURN_IF_ERROR(CheckTlsFiles(files_));

  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_alpn_select_cb(context.get(), ChooseProtocol, nullptr);
  const bool loaded =
      SSL_CTX_use_certificate_chain_file(context.get(), files_.certificate.c_str()) == 1 &&
      SSL_CTX_use_PrivateKey_file(context.get(), files_.key.c_str(), SSL_FILETYPE_PEM) == 1 &&
      SSL_CTX_check_private_key(context.get()) == 1;
  ERR_clear_error();
  if (!loaded) return Unavailable("{} changed while it was read", Printable(files_.certificate));
  context_ = std::move(context);
  return OkStatus();
}

}  // namespace armada
