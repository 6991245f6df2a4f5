#include "daemon/auth/authenticator.h"

#include "daemon/auth/auth_settings.h"

namespace armada {
namespace {

class AnonymousOnly final : public Authenticator {
 public:
  explicit AnonymousOnly(bool allowed) : allowed_(allowed) {}

  StatusOr<Principal> Authenticate(std::string_view) override {
    if (!allowed_) return Error(StatusCode::kUnauthenticated, "this server needs credentials");
    return Principal{
        std::string(kAnonymousUser), {std::string(kEveryoneGroup)}, Permissions().set()};
  }

 private:
  bool allowed_;
};

}  // namespace

std::unique_ptr<Authenticator> Authenticator::Create(const AuthSettings& settings) {
  return std::make_unique<AnonymousOnly>(settings.anonymous);
}

}  // namespace armada
