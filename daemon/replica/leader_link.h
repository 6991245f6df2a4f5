#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include "core/rpc/connection.h"
#include "daemon/log/shared_log.h"
#include "daemon/replica/replica.pb.h"
#include "daemon/rpc/router.h"

namespace armada {

namespace replicav1 = ::armadad::replica::v1;

// A follower's connection to the leader of one term. Thread-safe.
class LeaderLink {
 public:
  // It gives up on a leader that is silent for `timeout`.
  LeaderLink(replicav1::LeaderNote note, Term term, Duration timeout);

  const replicav1::LeaderNote& note() const { return note_; }
  Term term() const { return term_; }

  // Why a call would not be sent now. It begins to connect, if need be.
  Status Obstacle() const;

  // Makes the call as `peer`, with the leader's answer as its own.
  Status Call(const std::string& path, const Peer& peer, std::span<const std::string> requests,
              absl::FunctionRef<Status(std::string_view)> on_reply,
              const std::stop_token& stop = {}) const;

  // Ends every call with kUnavailable.
  void Cut() { cut_.request_stop(); }

 private:
  const replicav1::LeaderNote note_;
  const Term term_;
  std::shared_ptr<grpc::Channel> channel_;  // Null if the leader has no port.
  std::stop_source cut_;
};

}  // namespace armada
