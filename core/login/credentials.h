#pragma once

// The `authorization` header for calls to a control plane, by any of Armada's ways to log in.

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/login/remote_settings.h"

namespace armada {

// What a login may use of the program that it runs in. All of it may be left out.
struct LoginHost {
  std::string cache_folder;  // Made when needed. Without it, tokens last as long as Credentials.
  std::function<void(std::string_view)> warn;
  // Asks the user to open `url`, and to confirm `code` there if it is not empty. Without it, a
  // login that needs a person works only from the cache.
  std::function<void(const std::string& url, const std::string& code)> visit;
  std::function<StatusOr<std::string>(const std::string& user)> ask_password;
  // Where a user whose browser is on another machine can paste the address that it ended at.
  int paste_fd = -1;
  const std::atomic<bool>* cancelled = nullptr;  // Ends any wait within about a second.
};

// Thread-safe. Calls block while a command, a provider or the user is asked. No error quotes a
// secret.
//
// kInvalidArgument: the settings, or a file that they name, will not do.
// kUnauthenticated: the login failed or was refused.
// kUnavailable: the provider cannot be reached. Nothing is lost; try again.
class Credentials {
 public:
  // Does no I/O. Null if `remote` has no login.
  static std::unique_ptr<Credentials> Create(const RemoteSettings& remote, LoginHost host);

  virtual ~Credentials() = default;

  // The header's value, in printable ASCII. Cheap until the token is due for renewal, so ask before
  // every call.
  StatusOr<std::string> Header() { return Replace({}); }

  // The same, after the server has refused `refused`. That comes back if there is no other to try.
  virtual StatusOr<std::string> Replace(std::string_view refused) = 0;

  // Logs in anew, whatever is cached. A failure leaves the cache as it was.
  virtual Status LogIn() { return Header().status(); }

  // Forgets the cached tokens and asks the provider to revoke them. False if there were none.
  virtual StatusOr<bool> LogOut() { return false; }
};

}  // namespace armada
