#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/auth/principal.h"
#include "daemon/host/engine_host.h"

namespace armada {

// The log's join tokens, kept where a call can be checked without waiting for the engine.
// Thread-safe.
class JoinTokenStore {
 public:
  using Token = logv1::JoinTokenIssued;

  // `engine` must outlive this.
  explicit JoinTokenStore(EngineHost& engine) : engine_(engine) {}

  // For the state that the engine starts from, and each that a follower reaches.
  void Adopt(const JobDb& db);

  // While it is not, no token is accepted or issued.
  void SetEnabled(bool enabled);

  // Nothing if the header has no join token. kUnauthenticated if it has one that will not do.
  StatusOr<std::optional<Principal>> Authenticate(std::string_view authorization);

  // Fills in the id and the hash, and returns the secret once the log holds them.
  StatusOr<std::string> Issue(Token& token);
  StatusOr<Token> Revoke(const std::string& id);
  // The oldest first.
  std::vector<Token> List();

  // The user that the token's holders are.
  static std::string UserOf(const Token& token) { return "join-token:" + token.id(); }

 private:
  Status Change(const EngineHost::Command& command);

  EngineHost& engine_;
  std::mutex change_mutex_;  // Held across a change, and taken before mutex_.
  std::mutex mutex_;
  bool enabled_ = false;
  std::map<std::string, Token> tokens_;
};

}  // namespace armada
