// armadactl watch, on Armada's own API and with its lines. What it adds goes to standard error.

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <thread>

#include <absl/container/flat_hash_map.h>

#include "cli/cli.h"
#include "cli/hold_ups.h"
#include "cli/selector.h"
#include "cli/ui/job_text.h"
#include "core/api/codec/encode.h"
#include "core/api/proto/armada/event.pb.h"
#include "core/base/text.h"

namespace armada {
namespace {

using api::EventMessage;

struct WatchFlags {
  std::string queue;
  std::string job_set;
  bool raw = false;
  bool exit_if_inactive = false;
};

// The jobs of a set, by the stage that their last event put them in.
class Counts {
 public:
  void Apply(const EventMessage& message, const std::string& job) {
    const std::optional<Stage> stage = StageAfter(message);
    if (!stage) return;
    const auto [entry, added] = stages_.try_emplace(job, *stage);
    if (!added) --counts_.at(entry->second);
    entry->second = *stage;
    ++counts_.at(*stage);
  }

  bool AllEnded() const {
    return counts_[kSucceeded] + counts_[kFailed] + counts_[kCancelled] == stages_.size();
  }

  bool AnyPending() const { return counts_[kPending] > 0; }

  std::string Summary() const {
    return fmt::format(
        "Queued: {:3}, Leased: {:3}, Pending: {:3}, Running: {:3}, Succeeded: {:3}, Failed: {:3}, "
        "Cancelled: {:3}",
        counts_[kQueued], counts_[kLeased], counts_[kPending], counts_[kRunning],
        counts_[kSucceeded], counts_[kFailed], counts_[kCancelled]);
  }

 private:
  enum Stage : std::uint8_t {
    kSubmitted,
    kQueued,
    kLeased,
    kPending,
    kRunning,
    kSucceeded,
    kFailed,
    kCancelled,
    kStages,
  };

  static std::optional<Stage> StageAfter(const EventMessage& message) {
    switch (message.events_case()) {
      case EventMessage::kSubmitted:
        return kSubmitted;
      case EventMessage::kQueued:
      case EventMessage::kLeaseReturned:
      case EventMessage::kLeaseExpired:
        return kQueued;
      case EventMessage::kLeased:
        return kLeased;
      case EventMessage::kPending:
        return kPending;
      case EventMessage::kRunning:
        return kRunning;
      case EventMessage::kSucceeded:
        return kSucceeded;
      case EventMessage::kFailed:
        return message.failed().retryable() ? kQueued : kFailed;
      case EventMessage::kCancelled:
        return kCancelled;
      default:
        return std::nullopt;
    }
  }

  absl::flat_hash_map<std::string, Stage> stages_;
  std::array<std::size_t, kStages> counts_{};
};

// Events share the names of their fields but no type, so they are read by reflection.
class AnyEvent {
 public:
  explicit AnyEvent(const EventMessage& message)
      : event_(EventMessage::GetReflection()->GetMessage(
            message, EventMessage::GetDescriptor()->FindFieldByNumber(message.events_case()))) {}

  const google::protobuf::Message& message() const { return event_; }
  const std::string& type() const { return event_.GetDescriptor()->name(); }

  std::string Text(const std::string& name) const {
    const auto* field = Field(name);
    return field == nullptr ? "" : Printable(event_.GetReflection()->GetString(event_, field));
  }

  // A returned lease has a number too, but no pod to show it for.
  std::optional<int> PodNumber() const {
    if (Field("pod_name") == nullptr) return std::nullopt;
    return event_.GetReflection()->GetInt32(event_, Field("pod_number"));
  }

  std::int64_t CreatedMicros() const {
    const auto& created = event_.GetReflection()->GetMessage(event_, Field("created"));
    return static_cast<const google::protobuf::Timestamp&>(created).seconds() * 1'000'000;
  }

 private:
  const google::protobuf::FieldDescriptor* Field(const std::string& name) const {
    return event_.GetDescriptor()->FindFieldByName(name);
  }

  const google::protobuf::Message& event_;
};

void Show(const EventMessage& message, bool raw, Counts& counts) {
  if (message.events_case() == EventMessage::EVENTS_NOT_SET) return;
  const AnyEvent event(message);
  const std::string job = event.Text("job_id");
  counts.Apply(message, job);
  if (raw) return PrintLine("*api.{} {}", event.type(), ToJson(event.message()));
  if (message.has_utilisation()) return;

  const std::string requestor = event.Text("requestor");
  const std::optional<int> pod = event.PodNumber();
  PrintLine("{} | {} | {}, job id: {}{}{}", FormatUtc(event.CreatedMicros(), "%b %e %T"),
            counts.Summary(), event.type(), job, requestor.empty() ? "" : ", user: " + requestor,
            pod ? fmt::format(" pod: {}", *pod) : "");
  if (message.has_failed()) PrintLine("Job failed: {}", event.Text("reason"));
  if (const std::string& reason = message.lease_returned().reason(); !reason.empty()) {
    Note(fmt::format("Job {} was given back: {}", job, reason));
  }
}

// Prints why pods are pending, for as long as any is. Its thread is left behind, so that the end of
// a watch never waits for a call.
class PendingNews {
 public:
  PendingNews(const Client& client, const WatchFlags& flags) : client_(client), flags_(flags) {}
  PendingNews(const PendingNews&) = delete;
  PendingNews& operator=(const PendingNews&) = delete;
  ~PendingNews() { Update(false); }

  void Update(bool any_pending) {
    if (any_pending && wanted_ == nullptr) Start();
    if (wanted_ != nullptr) *wanted_ = any_pending;
  }

 private:
  void Start() {
    wanted_ = std::make_shared<std::atomic<bool>>();
    HoldUps asker(SelectJobSet(flags_.queue, flags_.job_set));
    std::thread([wanted = wanted_, client = client_, hold_ups = std::move(asker)]() mutable {
      while (true) {
        std::this_thread::sleep_for(HoldUps::kInterval);
        if (!*wanted) continue;
        for (const std::string& line : hold_ups.News(client)) Note(line);
      }
    }).detach();
  }

  const Client& client_;
  const WatchFlags& flags_;
  std::shared_ptr<std::atomic<bool>> wanted_;
};

StatusOr<int> Watch(Client& client, const WatchFlags& flags) {
  RETURN_IF_ERROR(client.Connect());
  PrintLine("Watching job set {}", Printable(flags.job_set));
  api::JobSetRequest request;
  request.set_queue(flags.queue);
  request.set_id(flags.job_set);
  request.set_errorifmissing(true);

  // Whether all jobs have ended is judged only at the end of what is stored. So this alternates
  // between reading to that end, and following until it looks as if they might have.
  Counts counts;
  PendingNews pending(client, flags);
  for (bool follow = !flags.exit_if_inactive;; follow = !follow) {
    request.set_watch(follow);
    RETURN_IF_ERROR(FlushOutput());
    const Status status = client.Stream<api::EventStreamMessage>(
        "/api.Event/GetJobSetEvents", request, [&](const api::EventStreamMessage& event) {
          request.set_from_message_id(event.id());
          Show(event.message(), flags.raw, counts);
          pending.Update(!flags.raw && counts.AnyPending());
          RETURN_IF_ERROR(FlushOutput());
          const bool look = follow && flags.exit_if_inactive && counts.AllEnded();
          return look ? absl::CancelledError() : OkStatus();
        });
    if (!absl::IsCancelled(status)) RETURN_IF_ERROR(status);
    if (!follow && flags.exit_if_inactive && counts.AllEnded()) return kSuccess;
  }
}

}  // namespace

void AddWatchCommand(Cli& cli) {
  auto& flags = cli.Keep<WatchFlags>();
  cli.root()
      .Sub("watch", "Print a job set's events, past and future")
      .Argument("QUEUE", flags.queue, "The queue")
      .Argument("JOB_SET", flags.job_set, "The job set")
      .Flag("--raw", flags.raw, "Print each event as JSON")
      .Flag("--exit-if-inactive", flags.exit_if_inactive, "Exit once all of its jobs have ended")
      .IgnoredFlag("--force-new-events")
      .IgnoredFlag("--force-legacy-events")
      .Examples({"armadactl watch default nightly --exit-if-inactive"})
      .Does(cli.WithClient(Watch, flags));
}

}  // namespace armada
