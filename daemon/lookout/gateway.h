#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "daemon/auth/auth_settings.h"
#include "daemon/http/routes.h"
#include "daemon/lookout/lookout_settings.h"
#include "daemon/lookout/sessions.h"

namespace armada {

// What a browser is served under /lookout/: the page, its ways to sign in, and the methods that it
// calls. A call carries its credentials in a header and never in a cookie, so no other site, and no
// other port of this machine, can make or see one. Thread-safe.
class LookoutGateway {
 public:
  LookoutGateway(const Router& router, LookoutSessions& sessions)
      : router_(router), sessions_(sessions) {}

  // Call it before the first request.
  void OfferLogins(const AuthSettings& auth, const LookoutSettings& settings);

  std::vector<HttpRoute> Routes();

 private:
  HttpResponse Page(const HttpRequest& request);
  HttpResponse Redeem(const std::string& body);
  HttpAdmission Call(const HttpRequest& request, const Waker& waker);

  const Router& router_;
  LookoutSessions& sessions_;
  std::mutex mutex_;
  std::string logins_;  // As JSON.
  std::string security_policy_;
};

}  // namespace armada
