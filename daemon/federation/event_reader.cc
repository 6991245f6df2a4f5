#include "daemon/federation/event_reader.h"

#include <utility>

namespace armada {
namespace {

constexpr std::size_t kMostBytesHeld = std::size_t{1} << 20U;

}  // namespace

EventReader::EventReader(RemoteClient& client, api::JobSetRequest request, Waker waker)
    : waker_(std::move(waker)),
      thread_([this, &client, request = std::move(request)](const std::stop_token& stop) {
        Read(client, request, stop);
      }) {}

EventReader::Batch EventReader::Take() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(bytes_, 0) >= kMostBytesHeld) taken_.notify_one();
  return std::exchange(batch_, {});
}

void EventReader::Read(RemoteClient& client, const api::JobSetRequest& request,
                       const std::stop_token& stop) {
  const auto keep = [&](std::string_view bytes) {
    api::EventStreamMessage event;
    // One that cannot be read must not hold up the rest. An audit makes up for it.
    if (!event.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return OkStatus();
    std::unique_lock lock(mutex_);
    if (!taken_.wait(lock, stop, [&] { return bytes_ < kMostBytesHeld; })) {
      return absl::CancelledError();
    }
    bytes_ += bytes.size();
    batch_.events.push_back(std::move(event));
    const bool first = batch_.events.size() == 1;
    lock.unlock();
    if (first) waker_();
    return OkStatus();
  };
  Status end = client.Stream("/api.Event/GetJobSetEvents", request, keep, stop);
  {
    const std::scoped_lock lock(mutex_);
    batch_.end = std::move(end);
  }
  waker_();
}

}  // namespace armada
