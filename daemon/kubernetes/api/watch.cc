#include "daemon/kubernetes/api/watch.h"

#include <optional>

#include "core/os/system.h"
#include "daemon/kubernetes/api/frames.h"
#include "daemon/kubernetes/api/pacing.h"
#include "daemon/kubernetes/api/wire.pb.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

namespace wire = ::armadad::kubernetes;
using namespace std::chrono_literals;

// The server ends each watch after one to two times this, with a bookmark. So a longer silence
// shows that something on the way has hung, even if it keeps the connection alive.
constexpr std::int64_t kWatchSeconds = 60;
constexpr Duration kSlack = 15s;

class Follower {
 public:
  Follower(KubeClient& client, const KubeSelection& selection,
           const KubeWatcher<std::string>& watcher, const std::stop_token& stop)
      : client_(client), selection_(selection), watcher_(watcher), stop_(stop) {}

  void Run() {
    KubeBackoff backoff;
    while (!stop_.stop_requested()) {
      const bool listing = version_.empty();
      const Steady::time_point began = Steady::now();
      const KubeReply reply = listing ? List() : Watch();
      if (stop_.stop_requested()) return;
      if (listing && reply.ok()) continue;
      if (!listing && Steady::now() > began + 5s && failure_.ok()) backoff.Reset();
      // The second comes from a server that is behind the version, as after a restore from backup.
      if (reply.code == 410 || (reply.code == 504 && reply.reason == "Timeout" && !listing)) {
        LogInfo("listing {} again: {}", selection_.kind.plural, reply.message);
        version_.clear();
      } else if (!reply.ok()) {
        SetHealth(reply.status());
      }
      SleepFor(backoff.Next(reply.retry_after), stop_);
    }
  }

 private:
  KubeReply List() {
    watcher_.list_begins();
    KubeReply reply = ListEach(client_, selection_, watcher_.changed, stop_);
    if (!reply.ok()) return reply;
    version_ = reply.body;
    SetHealth(OkStatus());
    watcher_.list_ends();
    return reply;
  }

  KubeReply Watch() {
    const std::chrono::seconds span(kWatchSeconds +
                                    static_cast<std::int64_t>(RandomSeed() % kWatchSeconds));
    KubeRequest request = KubeList(selection_);
    std::erase_if(request.query, [](const auto& field) { return field.first == "limit"; });
    request.query.insert(request.query.end(), {{"watch", "true"},
                                               {"allowWatchBookmarks", "true"},
                                               {"resourceVersion", version_},
                                               {"timeoutSeconds", std::to_string(span.count())}});
    request.timeout = span + kSlack;
    request.patience = {};

    std::string unread;
    std::optional<KubeReply> failure;
    const auto sink = [&](std::string_view data) {
      if (data.empty()) SetHealth(OkStatus());
      std::string_view rest = unread += data;
      while (!failure) {
        const auto frame = TakeWatchFrame(rest);
        if (frame.ok() && !*frame) break;
        failure = frame.ok() ? Apply(**frame) : Malformed();
      }
      unread.erase(0, unread.size() - rest.size());
      return !failure;
    };
    const KubeReply reply = client_.Stream(request, sink, stop_);
    return failure.value_or(reply);
  }

  // A failure ends the watch.
  std::optional<KubeReply> Apply(std::string_view frame) {
    wire::WatchEvent event;
    if (!event.ParseFromArray(frame.data(), static_cast<int>(frame.size()))) return Malformed();
    std::optional<std::string> object = OpenKubeEnvelope(event.object().envelope());
    if (!object) return Malformed();
    if (event.type() == "ERROR") {
      wire::Failure failure;
      if (!failure.ParseFromString(*object) || failure.code() < 400) return Malformed();
      return ReadKubeReply(failure.code(), event.object().envelope());
    }
    wire::Versioned versioned;
    if (!versioned.ParseFromString(*object)) return Malformed();
    version_ = versioned.metadata().resource_version();
    if (event.type() == "DELETED") {
      watcher_.deleted(*std::move(object));
    } else if (event.type() != "BOOKMARK") {
      watcher_.changed(*std::move(object));
    }
    return std::nullopt;
  }

  // To resume would be to meet the same event again.
  KubeReply Malformed() {
    version_.clear();
    return NoKubeReply("the server sent a malformed event");
  }

  void SetHealth(const Status& health) {
    if (health.ok() && failure_.ok()) return;
    if (health.ok()) {
      LogInfo("watching {} again", selection_.kind.plural);
    } else if (health != failure_) {
      LogWarning("cannot watch {}: {}; trying again", selection_.kind.plural, Message(health));
    }
    failure_ = health;
    if (watcher_.health) watcher_.health(health);
  }

  KubeClient& client_;
  const KubeSelection& selection_;
  const KubeWatcher<std::string>& watcher_;
  const std::stop_token& stop_;
  std::string version_;  // Empty if a list is needed.
  Status failure_;
};

}  // namespace

KubeWatch::KubeWatch(KubeClient& client, KubeSelection selection, KubeWatcher<std::string> watcher)
    : thread_([&client, selection = std::move(selection),
               watcher = std::move(watcher)](const std::stop_token& stop) {
        Follower(client, selection, watcher, stop).Run();
      }) {}

void KubeWatch::WarnOfMalformed(const std::string& type) {
  LogError("the API server sent a malformed {}, which is ignored", type);
}

}  // namespace armada
