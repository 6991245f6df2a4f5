#pragma once

// The Connect protocol (connectrpc.com/docs/protocol), by which a browser calls the router's
// methods: binary messages only, and no stream of requests.

#include <string>

#include "daemon/http/routes.h"

namespace armada {

HttpAdmission AdmitConnectCall(const Router& router, const std::string& path, const Peer& peer,
                               const HttpRequest& request, const Waker& waker);

// Unlike HttpError, it never makes a browser ask for a password.
HttpResponse ConnectError(const Status& status);

}  // namespace armada
