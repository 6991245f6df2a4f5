#pragma once

// Who may call what.

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/auth/authenticator.h"
#include "daemon/rpc/router.h"

namespace armada {

class JoinTokenStore;
class ViewReader;
class Views;

// Holds every call to its method's rule in access_rules.h. The socket's user may do anything.
class Access final : public Guard {
 public:
  Access(Views& views, JoinTokenStore& join_tokens, std::string local_user)
      : views_(views), join_tokens_(join_tokens), local_user_(std::move(local_user)) {}

  // For the calls that begin from now on. Call it before the first.
  void SetAuthenticator(std::shared_ptr<Authenticator> authenticator);

  StatusOr<Caller> Admit(const std::string& path, const Peer& peer) override;
  Status Authorize(const std::string& path, const Caller& caller,
                   google::protobuf::Message& request) override;

 private:
  Views& views_;
  JoinTokenStore& join_tokens_;
  const std::string local_user_;
  std::mutex mutex_;
  std::shared_ptr<Authenticator> authenticator_;
};

// As a rule of the kind kQueue would, for a method whose request does not name the queue outright.
Status CheckQueueAccess(ViewReader& views, const Caller& caller, Permission permission,
                        const std::string& queue);

// The queues whose jobs the caller may see.
StatusOr<std::vector<std::string>> WatchableQueues(ViewReader& views, const Caller& caller);

}  // namespace armada
