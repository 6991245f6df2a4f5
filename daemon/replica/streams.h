#pragma once

// Streams of replies that depend on who leads.

#include <functional>
#include <memory>
#include <string>

#include "daemon/replica/replica.h"

namespace armada {

// `stream`, which ends with the error of `check` rather than wait on once that fails.
std::unique_ptr<ReplyStream> WhileItHolds(std::unique_ptr<ReplyStream> stream, Replica& replica,
                                          const Waker& waker,
                                          std::function<Status(const Replica::Situation&)> check);

// The leader's replies to `request`, fetched no faster than they are taken.
OpenedStream RelayStream(std::shared_ptr<LeaderLink> leader, std::string path, Peer peer,
                         std::string request, Waker waker);

}  // namespace armada
