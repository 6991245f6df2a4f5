#include "daemon/rpc/port.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <memory>

#include "core/base/files.h"
#include "core/base/text.h"

namespace armada {

Status CheckTlsFiles(const TlsFiles& files) {
  for (const std::string* path : {&files.certificate, &files.key}) {
    RETURN_IF_ERROR(ReadFile(*path).status());
  }
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_server_method()),
                                                                  SSL_CTX_free);
  // Or OpenSSL would ask the terminal for a password.
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  Status status;
  if (SSL_CTX_use_certificate_chain_file(context.get(), files.certificate.c_str()) != 1) {
    status = InvalidArgument("{} is not a usable certificate; give one in PEM form",
                             Printable(files.certificate));
  } else if (SSL_CTX_use_PrivateKey_file(context.get(), files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
             SSL_CTX_check_private_key(context.get()) != 1) {
    status = InvalidArgument("{} is not the key of {}; give that key in PEM form, with no password",
                             Printable(files.key), Printable(files.certificate));
  }
  ERR_clear_error();
  return status;
}

bool Port::IsLoopback() const {
  const std::string name = host();
  in_addr number{};
  return name == "localhost" || name == "[::1]" ||
         (inet_pton(AF_INET, name.c_str(), &number) == 1 &&
          ntohl(number.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

}  // namespace armada
