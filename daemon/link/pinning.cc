#include "daemon/link/pinning.h"

#include <functional>
#include <utility>

#include "core/os/addresses.h"
#include "core/tls/certificates.h"

namespace armada {
namespace {

namespace tls = grpc::experimental;

class PinVerifier final : public tls::ExternalCertificateVerifier {
 public:
  PinVerifier(std::string fingerprint, std::shared_ptr<PinVerdict> verdict)
      : fingerprint_(std::move(fingerprint)), verdict_(std::move(verdict)) {}

  bool Verify(tls::TlsCustomVerificationCheckRequest* request, std::function<void(grpc::Status)>,
              grpc::Status* result) override {
    const auto text = [](const grpc::string_ref& ref) {
      return std::string(ref.begin(), ref.end());
    };
    const std::string target = text(request->target_name());
    // First comes the certificate whose key the handshake has proved.
    const Status status =
        VerifyPinned(text(request->peer_cert()) + "\n" + text(request->peer_cert_full_chain()),
                     fingerprint_, Endpoint::Parse(target).value_or(Endpoint{target}).host);
    *result = status.ok() ? grpc::Status::OK : grpc::Status(grpc::UNAUTHENTICATED, "not pinned");
    const std::scoped_lock lock(verdict_->mutex);
    verdict_->status = status;
    return true;
  }

  void Cancel(tls::TlsCustomVerificationCheckRequest*) override {}

 private:
  const std::string fingerprint_;
  const std::shared_ptr<PinVerdict> verdict_;
};

}  // namespace

Transport PinnedTransport(const std::string& fingerprint,
                          const std::shared_ptr<PinVerdict>& verdict) {
  // gRPC wants authorities though it is told not to use them, and an image may have none.
  ASSIGN_OR_RETURN(const KeyPair unused, MakeAuthority());
  tls::TlsChannelCredentialsOptions options;
  options.set_certificate_provider(
      std::make_shared<tls::StaticDataCertificateProvider>(unused.certificate));
  options.watch_root_certs();
  options.set_verify_server_certs(false);
  options.set_check_call_host(false);
  options.set_certificate_verifier(
      tls::ExternalCertificateVerifier::Create<PinVerifier>(fingerprint, verdict));
  return tls::TlsCredentials(options);
}

}  // namespace armada
