#include "daemon/replica/streams.h"

#include <utility>

namespace armada {
namespace {

// Each has a thread.
constexpr int kMostRelayedStreams = 2000;
constexpr std::size_t kBufferedBytes = std::size_t{256} << 10U;

class CheckedStream final : public ReplyStream {
 public:
  CheckedStream(std::unique_ptr<ReplyStream> stream, Replica& replica, Waker waker,
                std::function<Status(const Replica::Situation&)> check)
      : stream_(std::move(stream)),
        replica_(replica),
        waker_(std::move(waker)),
        check_(std::move(check)) {}

  StatusOr<Flow> Produce(Replies& replies) override {
    ASSIGN_OR_RETURN(const Flow flow, stream_->Produce(replies));
    if (flow != Flow::kIdle) return flow;
    if (watch_ == nullptr) watch_ = replica_.Watch(waker_);
    Status holds = check_(replica_.situation());
    if (holds.ok()) return flow;
    if (!replies.empty()) return Flow::kMore;
    return holds;
  }

  Awaited FindAwaited() override { return stream_->FindAwaited(); }

 private:
  const std::unique_ptr<ReplyStream> stream_;
  Replica& replica_;
  const Waker waker_;
  const std::function<Status(const Replica::Situation&)> check_;
  Subscription watch_;
};

class RelayedStream final : public ReplyStream {
 public:
  RelayedStream(std::shared_ptr<void> permit, Waker waker)
      : permit_(std::move(permit)), waker_(std::move(waker)) {}

  void Start(std::shared_ptr<LeaderLink> leader, std::string path, Peer peer, std::string request) {
    thread_ = std::jthread([this, leader = std::move(leader), path = std::move(path),
                            peer = std::move(peer),
                            request = std::move(request)](const std::stop_token& stop) {
      Status status = leader->Call(
          path, peer, std::span(&request, 1),
          [&](std::string_view reply) { return Take(reply, stop); }, stop);
      {
        const std::scoped_lock lock(mutex_);
        end_ = std::move(status);
      }
      waker_();
    });
  }

  StatusOr<Flow> Produce(Replies& replies) override {
    const std::scoped_lock lock(mutex_);
    replies = std::exchange(buffered_, {});
    bytes_ = 0;
    taken_.notify_one();
    if (!end_) return Flow::kIdle;
    if (end_->ok()) return Flow::kDone;
    if (!replies.empty()) return Flow::kMore;
    return *end_;
  }

 private:
  Status Take(std::string_view reply, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (!taken_.wait(lock, stop, [&] { return bytes_ < kBufferedBytes; })) {
      return absl::CancelledError();
    }
    bytes_ += 1 + buffered_.emplace_back(reply).size();
    lock.unlock();
    waker_();
    return OkStatus();
  }

  const std::shared_ptr<void> permit_;
  const Waker waker_;
  std::mutex mutex_;
  std::condition_variable_any taken_;
  Replies buffered_;
  std::size_t bytes_ = 0;
  std::optional<Status> end_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<ReplyStream> WhileItHolds(std::unique_ptr<ReplyStream> stream, Replica& replica,
                                          const Waker& waker,
                                          std::function<Status(const Replica::Situation&)> check) {
  return std::make_unique<CheckedStream>(std::move(stream), replica, waker, std::move(check));
}

OpenedStream RelayStream(std::shared_ptr<LeaderLink> leader, std::string path, Peer peer,
                         std::string request, Waker waker) {
  static std::atomic<int> open = 0;
  std::shared_ptr<void> permit(&open, [](void*) { --open; });
  if (++open > kMostRelayedStreams) {
    return Unavailable("this replica passes on {} streams, which is its limit; use another",
                       kMostRelayedStreams);
  }
  auto stream = std::make_unique<RelayedStream>(std::move(permit), std::move(waker));
  stream->Start(std::move(leader), std::move(path), std::move(peer), std::move(request));
  return stream;
}

}  // namespace armada
