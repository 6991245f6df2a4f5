#include "daemon/replica/dispatcher.h"

#include <algorithm>
#include <array>
#include <utility>

#include <google/protobuf/descriptor.h>

#include "core/base/text.h"
#include "core/spec/limits.h"
#include "daemon/replica/streams.h"

namespace armada {
namespace {

using std::chrono::steady_clock;

enum class Need : std::uint8_t {
  kNothing,    // It is about this daemon.
  kReadiness,  // It asks for that.
  kViews,
  kLeader,
};

// By the start of a method's path. Any other needs the leader.
constexpr auto kNeeds = std::to_array<std::pair<std::string_view, Need>>({
    {"/armadad.v1.Daemon/", Need::kNothing},
    {"/armadad.v1.LookoutLinks/", Need::kNothing},
    {"/armadad.v1.Lookout/GetViewer", Need::kNothing},
    {"/armadad.v1.Lookout/GetShareHistory", Need::kLeader},
    {"/armadad.v1.Lookout/", Need::kViews},
    {"/grpc.", Need::kNothing},
    {"/api.Submit/Health", Need::kReadiness},
    {"/api.Event/Health", Need::kReadiness},
    {"/api.Event/", Need::kViews},
    {"/api.Jobs/", Need::kViews},
    {"/api.Submit/GetQueue", Need::kViews},
    {"/api.QueueService/GetQueue", Need::kViews},
    {"/armadad.v1.Batch/ListJobs", Need::kViews},
    {"/armadad.v1.Batch/WaitJobs", Need::kViews},
    {"/armadad.v1.Monitor/ListSelected", Need::kViews},
});

constexpr std::string_view kSubmitPath = "/armadad.v1.Batch/Submit";
// The jobs, and as much again for the items of arrays.
constexpr std::size_t kMaxGatheredBytes = 2 * kMaxSubmitBytes;
// Each holds one of a port's threads, and reads must have some.
constexpr int kMostWaiting = 40;
constexpr Duration kRetryInterval = std::chrono::milliseconds(10);
constexpr Duration kPatienceWhenRetired = std::chrono::seconds(1);

Need NeedOf(std::string_view path) {
  const auto* found =
      std::ranges::find_if(kNeeds, [&](const auto& row) { return path.starts_with(row.first); });
  return found == kNeeds.end() ? Need::kLeader : found->second;
}

// Whether a method may go on replying for as long as its client likes.
bool IsOpenEnded(const std::string& path) {
  std::string name = path.substr(1);
  std::ranges::replace(name, '/', '.');
  const auto* method = google::protobuf::DescriptorPool::generated_pool()->FindMethodByName(name);
  return method != nullptr && method->server_streaming() && !method->client_streaming();
}

// The answer to a call that was passed to the wrong replica, and so can be sent again. Followers
// know it by its text.
Status NotLeader() { return Unavailable("this replica does not lead; nothing was done"); }

// One call that needs the leader.
class LeaderCall {
 public:
  LeaderCall(Replica& replica, std::atomic<int>& waiting, std::string path, Peer peer, Waker waker,
             Receiver here)
      : replica_(replica),
        waiting_(waiting),
        path_(std::move(path)),
        peer_(std::move(peer)),
        waker_(std::move(waker)),
        here_(std::move(here)) {}

  OpenedStream Receive(std::string_view request) {
    if (requests_.empty()) {
      RETURN_IF_ERROR(replica_.situation().store);
      if (const auto term = replica_.Enter()) return ServeHere(request, *term);
      if (begun_here_ || !peer_.relay.empty()) return NotLeader();
    }
    gathered_bytes_ += requests_.emplace_back(request).size();
    if (gathered_bytes_ > kMaxGatheredBytes) {
      return Error(StatusCode::kResourceExhausted, "the submit has over {}; split it",
                   HumanBytes(kMaxGatheredBytes));
    }
    armadad::v1::SubmitRequest part;
    if (path_ == kSubmitPath && part.ParseFromString(requests_.back()) && !part.last()) {
      return nullptr;
    }
    return Deliver();
  }

 private:
  OpenedStream ServeHere(std::string_view request, Term term) {
    begun_here_ = true;
    ASSIGN_OR_RETURN(std::unique_ptr<ReplyStream> stream, here_(request));
    if (stream == nullptr) return nullptr;
    return WhileItHolds(std::move(stream), replica_, waker_, [term](const Replica::Situation& now) {
      return now.own_term == term ? OkStatus() : Unavailable("the leader has changed; try again");
    });
  }

  OpenedStream Deliver() {
    const steady_clock::time_point began = steady_clock::now();
    std::shared_ptr<void> place;
    for (;; std::this_thread::sleep_for(kRetryInterval)) {
      const Replica::Situation now = replica_.situation();
      RETURN_IF_ERROR(now.store);
      if (const auto term = replica_.Enter()) return ServeAllHere(*term);
      const Status obstacle =
          now.leader != nullptr ? now.leader->Obstacle() : Unavailable("no replica leads just now");
      if (obstacle.ok()) {
        OpenedStream replies = PassTo(now.leader);
        if (replies.status() != NotLeader()) return replies;
      }

      if (place == nullptr) {
        ++waiting_;
        place = {this, [this](void*) { --waiting_; }};
      }
      const Duration patience =
          now.retired ? kPatienceWhenRetired : 2 * replica_.failover_timeout();
      if (waiting_ > kMostWaiting || steady_clock::now() - began > patience) {
        return obstacle.ok() ? Unavailable("no replica leads just now") : obstacle;
      }
    }
  }

  OpenedStream ServeAllHere(Term term) {
    for (const std::string& request : requests_) {
      OpenedStream stream = ServeHere(request, term);
      if (!stream.ok() || *stream != nullptr) return stream;
    }
    return InvalidArgument("the request ended before its last message");
  }

  OpenedStream PassTo(const std::shared_ptr<LeaderLink>& leader) {
    if (IsOpenEnded(path_)) return RelayStream(leader, path_, peer_, requests_.front(), waker_);
    Replies replies;
    RETURN_IF_ERROR(leader->Call(path_, peer_, requests_, [&](std::string_view reply) {
      replies.emplace_back(reply);
      return OkStatus();
    }));
    return StreamOf(std::move(replies));
  }

  Replica& replica_;
  std::atomic<int>& waiting_;
  const std::string path_;
  const Peer peer_;
  const Waker waker_;
  const Receiver here_;
  bool begun_here_ = false;
  std::vector<std::string> requests_;
  std::size_t gathered_bytes_ = 0;
};

class ReplicaDispatcher final : public Dispatcher {
 public:
  explicit ReplicaDispatcher(Replica& replica) : replica_(replica) {}

  StatusOr<Peer> Identify(const std::string& path, const Peer& peer) override {
    // Its token may have been issued a moment ago, and unlike an executor it does not try again.
    if (path == "/armadad.v1.Joining/Check") replica_.SyncState();
    if (peer.relay.empty()) return peer;
    replicav1::RelayedCall call;
    if (!call.ParseFromString(peer.relay) || !replica_.IsOwnSecret(call.secret()) ||
        NeedOf(path) == Need::kNothing) {
      return NotLeader();
    }
    return Peer{.local = !call.local_user().empty(),
                .authorization = peer.authorization,
                .address = call.address(),
                .relay = peer.relay,
                .local_user = call.local_user()};
  }

  Receiver Dispatch(const std::string& path, const Peer& peer, const Waker& waker,
                    Receiver here) override {
    const Need need = NeedOf(path);
    if (need == Need::kNothing) return here;
    if (need == Need::kLeader) {
      return std::bind_front(
          &LeaderCall::Receive,
          std::make_shared<LeaderCall>(replica_, waiting_, path, peer, waker, std::move(here)));
    }
    return [this, need, waker, here = std::move(here)](std::string_view request) -> OpenedStream {
      if (need == Need::kReadiness) {
        // Anyone may ask this, and the cause names the site's machines.
        if (Readiness(/*as_leader=*/false).ok()) return here(request);
        return Unavailable("this replica is not ready; `armadactl daemon status` says why");
      }
      RETURN_IF_ERROR(replica_.Sync());
      ASSIGN_OR_RETURN(std::unique_ptr<ReplyStream> stream, here(request));
      // A watcher must not take the silence of a replica that is cut off for that of its jobs.
      return WhileItHolds(std::move(stream), replica_, waker, [](const Replica::Situation& now) {
        return now.cut_off ? now.store : OkStatus();
      });
    };
  }

  Status Readiness(bool as_leader) override { return replica_.Readiness(as_leader); }
  Subscription WatchReadiness(Waker waker) override { return replica_.Watch(std::move(waker)); }

 private:
  Replica& replica_;
  std::atomic<int> waiting_ = 0;
};

}  // namespace

std::unique_ptr<Dispatcher> MakeDispatcher(Replica& replica) {
  return std::make_unique<ReplicaDispatcher>(replica);
}

}  // namespace armada
