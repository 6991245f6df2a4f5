#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "core/http/fetch.h"
#include "core/login/remote_settings.h"
#include "core/login/token.h"

namespace armada {

// One client's talk with an OpenID provider. Not thread-safe.
class Provider {
 public:
  struct Answer {
    YamlNode::Ptr fields;
    std::string error;  // OAuth's code, such as invalid_grant.
    Status status;      // kUnauthenticated for a refusal, kUnavailable for what may pass.
  };

  // `login` must outlive this.
  Provider(const OpenIdLogin& login, const std::atomic<bool>* cancelled)
      : login_(login), cancelled_(cancelled) {}

  // A URL of the discovery document, which is fetched once. kFailedPrecondition if it has none.
  StatusOr<std::string> Endpoint(std::string_view name);

  // Posts a form in the client's name.
  Answer Post(const std::string& url, const NamedValues& form);

  // Posts a grant to `url`, or else to the token endpoint. `error` gets the code of a refusal.
  StatusOr<Token> Grant(const NamedValues& form, std::string* error = nullptr,
                        std::string url = {});

 private:
  Status Discover();
  Status CheckEndpoint(const std::string& url) const;
  Answer PostOnce(const std::string& url, NamedValues form, bool secret_in_form) const;

  const OpenIdLogin& login_;
  const std::atomic<bool>* cancelled_;
  YamlNode::Ptr document_;
  bool secret_in_form_ = false;  // Once the provider is known to want it there.
};

// "<code>: <description>", safe to show.
std::string DescribeOAuthError(std::string_view code, std::string_view description);

}  // namespace armada
