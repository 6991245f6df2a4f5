#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "core/api/proto/armada/event.pb.h"
#include "daemon/federation/remote_client.h"
#include "daemon/notify/notifier.h"

namespace armada {

// One call of GetJobSetEvents, on a thread of its own, read only as fast as its events are taken.
// Destroying it ends the call. Thread-safe.
class EventReader {
 public:
  struct Batch {
    std::vector<api::EventStreamMessage> events;
    std::optional<Status> end;  // Set if the call ended after these.
  };

  // `waker` is called when there is something to take.
  EventReader(RemoteClient& client, api::JobSetRequest request, Waker waker);

  Batch Take();

 private:
  void Read(RemoteClient& client, const api::JobSetRequest& request, const std::stop_token& stop);

  const Waker waker_;
  std::mutex mutex_;
  std::condition_variable_any taken_;
  Batch batch_;
  std::size_t bytes_ = 0;
  std::jthread thread_;
};

}  // namespace armada
