#include "daemon/kubernetes/runtime/pod_run.h"

#include <algorithm>
#include <utility>

#include "core/os/system.h"
#include "daemon/kubernetes/runtime/pod_checks.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

using Clock = TaskLoop::Clock;

constexpr Duration kSlowStart = std::chrono::seconds(3);
constexpr Duration kLongestWatchLag = std::chrono::minutes(1);

// Deleting a pod destroys its logs. But a kubelet that is still setting one up heeds nothing else.
bool IsBetterExpired(const k8s::Pod& pod) {
  return pod.status().has_starttime() &&
         std::ranges::any_of(StatusesOf(pod), [](const k8s::ContainerStatus* status) {
           return HasStarted(*status) && status->name() != kSourceContainer;
         });
}

// Of a request that names an object by its uid.
bool IsNoMore(const KubeReply& reply) {
  const auto says = [&](const char* part) { return reply.message.find(part) != std::string::npos; };
  return reply.code == 404 || (reply.code == 409 && says("UID in ")) ||
         (reply.code == 422 && says("metadata.uid"));
}

}  // namespace

PodRun::PodRun(RunContext& context, RunAudience& audience, Id id)
    : context_(context), audience_(audience), id_(id), requester_(context, id) {}

void PodRun::Start(PodCreation::Job job, linkv1::Assignment assignment) {
  not_before_ = Now();
  waiting_ = "";
  history_.attempt = assignment.attempt();
  creation_ = std::make_unique<PodCreation>(context_, requester_, id_, std::move(job),
                                            std::move(assignment));
}

void PodRun::Stop(Halt why) {
  if (stage_ != Stage::kLive || (history_.halt && why.kind != Halt::Kind::kStop)) return;
  if (has_pod() && why.kind != Halt::Kind::kStop) LogInfo("{}: {}", Name(), why.message);
  if (creation_) creation_->Cancel(why);
  history_.halt = std::move(why);
  requester_.Hurry();
  BeginEnding();
}

void PodRun::Forget() {
  if (stage_ >= Stage::kDeleting) return;
  stage_ = Stage::kDeleting;
  requester_.Hurry();
  audience_.logs.Forget(id_);
}

void PodRun::Observe(k8s::Pod pod) {
  if (has_pod() && pod.metadata().uid() != pod_.metadata().uid()) return;
  const bool first = !has_pod();
  pod_ = std::move(pod);
  in_doubt_ = false;
  changed_ = true;
  if (first) {
    companions_ = std::make_unique<CompanionSet>(context_, requester_, id_, pod_);
    if (creation_) creation_->Cancel({});
    requester_.Hurry();
  }
  gone_ = gone_ || IsAsGoodAsGone(pod_);
  if (stage_ != Stage::kLive) return;

  history_.started = history_.started || HasStarted(pod_);
  if (std::optional<Halt> halt = noted_ ? std::nullopt : HaltOf(pod_)) {
    if (!history_.halt) Stop(*std::move(halt));
    noted_ = true;
    expiring_ = pod_.spec().activedeadlineseconds() == 1 && IsBetterExpired(pod_);
  }
  audience_.logs.Update(id_, pod_);
  if (!history_.deleted && WasInterruptedByDeletion(pod_)) {
    history_.deleted = deleting_ = true;
    BeginEnding();
    PreserveLogs();
  }
  if (!ending_since_) audience_.sources.Update(id_, pod_);
  if (pod_.status().phase() == "Running") audience_.usage.Track(id_, pod_);
}

void PodRun::ObserveRemoval(k8s::Pod pod) {
  if (has_pod() && pod.metadata().uid() != pod_.metadata().uid()) return;
  // Or else it has only lost the label by which it is watched.
  vanished_ = IsAsGoodAsGone(pod) || IsReleased(pod);
  Observe(std::move(pod));
  gone_ = true;
}

void PodRun::SetEvents(std::vector<k8s::Event> events) {
  events_ = std::move(events);
  changed_ = true;
}

bool PodRun::WantsEvents() const {
  return stage_ == Stage::kLive && has_pod() && !ending_since_ && IsPending(pod_) &&
         IsAcknowledged(pod_) && Clock::now() - known_since_ > kSlowStart;
}

bool PodRun::done() const {
  // News of the pod that is still on its way would have it adopted again.
  return stage_ == Stage::kRemoved && (!has_pod() || vanished_ || IsReleased(pod_) ||
                                       Clock::now() - last_request_ > kLongestWatchLag);
}

void PodRun::Advance() {
  if (creation_) AdvanceCreation();
  if (stage_ == Stage::kLive) {
    ReportProgress();
    if (has_pod() ? gone_ || HasEnded(pod_) : !creation_) Conclude();
  }
  if (!requester_.ready()) return;
  if (stage_ >= Stage::kDeleting) return Remove();
  if (!has_pod() || gone_ || HasEnded(pod_)) return;
  // A create that was given up on has been carried out after all.
  if (stage_ != Stage::kLive) return Delete(/*at_once=*/true);
  if (in_doubt_) return Verify();
  if (!ending_since_) Tend();
  if (ending_since_ && requester_.ready()) BringToEnd();
}

void PodRun::AdvanceCreation() {
  // The watch may have been quicker than the reply, and is never behind it.
  if (std::optional<k8s::Pod>& made = creation_->pod(); made && !has_pod()) {
    Slim(*made);
    Observe(*std::move(made));
  }
  if (has_pod()) {
    if (!requester_.busy()) creation_.reset();
    return;
  }
  creation_->Advance();
  if (const Halt* failure = creation_->failure()) {
    history_.halt = *failure;
    creation_.reset();
  }
}

void PodRun::ReportProgress() {
  const bool addresses_due = history_.started && companions_->created() && !told_of_addresses_;
  if (has_pod() ? !std::exchange(changed_, false) && !addresses_due : !creation_) return;
  linkv1::RunReport report;
  if (has_pod() && !std::exchange(told_of_pod_, true)) {
    report.mutable_detail()->set_pod_uid(pod_.metadata().uid());
  }
  if (!IsPending(pod_)) events_.clear();
  std::string waiting = has_pod() ? WaitingReason(pod_, events_) : creation_->waiting();
  if (waiting != waiting_) {
    report.mutable_detail()->set_waiting(waiting);
    waiting_ = std::move(waiting);
  }
  if (history_.started && !started_) {
    // The cluster's times are cut to the second, and its clock is not ours.
    const Time now = Now();
    started_ = std::min(std::max(StartOf(pod_).value_or(now), not_before_), now);
    report.set_started_us(ToMicros(*started_));
  }
  if (addresses_due) {
    told_of_addresses_ = true;
    for (v1::RunDetail::Address& address : AddressesOf(pod_, companions_->objects())) {
      *report.mutable_detail()->add_ingress() = std::move(address);
    }
  }
  if (!report.has_detail() && report.started_us() == 0) return;
  report.set_run(id_.Bytes());
  audience_.uplink.Report(std::move(report));
}

void PodRun::Conclude() {
  stage_ = Stage::kKeepingLogs;
  v1::Outcome outcome = OutcomeOf(pod_, history_);
  const Time now = Now();
  const Time end = HasEnded(pod_) ? EndOf(pod_).value_or(now) : now;
  outcome.set_ended_us(ToMicros(std::min(std::max(end, started_.value_or(not_before_)), now)));
  audience_.sources.Forget(id_);
  audience_.usage.Untrack(id_, &outcome);
  audience_.logs.Finish(id_, pod_, [&audience = audience_, id = id_, outcome](PodLogs::Logs logs) {
    audience.visit(id, [outcome, logs](PodRun& run) {
      if (run.stage_ != Stage::kKeepingLogs) return;
      run.stage_ = Stage::kReported;
      linkv1::RunReport report;
      report.set_run(run.id_.Bytes());
      *report.mutable_outcome() = outcome;
      report.mutable_outcome()->set_logs(HasLostAContainer(run.pod_) ? v1::Outcome::LOGS_NOT_SENT
                                                                     : logs);
      run.audience_.uplink.Report(std::move(report));
    });
  });
}

void PodRun::Verify() {
  const metav1::ObjectMeta& metadata = pod_.metadata();
  requester_.Send(KubeGet(kKubePods, metadata.namespace_(), metadata.name()),
                  [this](const KubeReply& reply) {
                    k8s::Pod found;
                    if (!reply.Parse(found).ok() && reply.code != 404) {
                      return requester_.BackOff("read " + Name(), reply);
                    }
                    in_doubt_ = false;
                    const bool same = found.metadata().uid() == pod_.metadata().uid();
                    vanished_ = vanished_ || !same;
                    gone_ = gone_ || !same || RunOf(found, context_.owner) != id_;
                  });
}

void PodRun::Tend() {
  if (const std::optional<Halt>& failure = companions_->failure()) return Stop(*failure);
  if (!companions_->created()) return companions_->CreateNext();
  if (!context_.in_touch || CheckNode()) return;

  const KubernetesSettings& settings = context_.settings;
  // After an outage the kubelet too needs time to catch up.
  if (Clock::now() - context_.since > settings.stuck_terminating) {
    if (auto halt = CheckDeadline(pod_, settings.stuck_terminating, Now())) return Stop(*halt);
  }
  if (!IsPending(pod_)) return;
  if (const std::optional<Halt> halt = CheckPending(settings.pending, pod_, events_, Now())) {
    Note(*halt, /*unchanged=*/true);
  }
}

// Returns whether it has made a request.
bool PodRun::CheckNode() {
  const std::string& node = pod_.spec().nodename();
  if (node.empty() || context_.nodes.contains(node)) {
    node_missing_since_.reset();
    return false;
  }
  if (!node_missing_since_) node_missing_since_ = Clock::now();
  if (Clock::now() - *node_missing_since_ < context_.settings.missing_node) return false;

  // It may only have ceased to be one of those that the executor offers.
  node_missing_since_.reset();
  requester_.Send(
      KubeList({.kind = kKubeNodes, .fields = "metadata.name=" + node}),
      [this, node](const KubeReply& reply) {
        const StatusOr<std::vector<std::string>> found = ItemsOfPage(reply);
        if (!found.ok() || !found->empty()) return;
        Stop({Halt::Kind::kNodeGone, fmt::format("node {} has left the cluster", node)});
      });
  return true;
}

// With `unchanged` the halt counts only once it is noted, so a pod that has just started is spared.
void PodRun::Note(const Halt& halt, bool unchanged) {
  const bool expire = IsBetterExpired(pod_);
  requester_.Send(HaltRequest(pod_, halt, expire, unchanged),
                  [this, halt, expire](const KubeReply& reply) {
                    if (IsNoMore(reply)) {
                      in_doubt_ = true;
                      return requester_.BackOff();
                    }
                    if (reply.code == 409) return requester_.BackOff();
                    if (reply.transient()) return requester_.BackOff("stop " + Name(), reply);
                    // If a webhook or a quota forbids the change, the pod is deleted instead.
                    noted_ = true;
                    expiring_ = expire && reply.ok();
                    if (!history_.halt) Stop(halt);
                  });
}

void PodRun::BringToEnd() {
  const std::optional<Halt>& halt = history_.halt;
  if (halt && halt->forces()) return Delete(/*at_once=*/true);
  if (!expiring_ && !deleting_) {
    ending_since_ = Clock::now();  // The grace has yet to begin.
    return halt && !noted_ ? Note(*halt, /*unchanged=*/false) : Delete(/*at_once=*/false);
  }

  const Duration margin = context_.settings.stuck_terminating;
  const Instant due = std::max(ending_since_.value_or(Clock::now()) + TimeToEnd(pod_, halt, margin),
                               context_.since + margin);
  if (!context_.in_touch || Clock::now() < due) return;
  Stop({Halt::Kind::kStuck,
        fmt::format("its pod was deleted, and node {} did not end it", pod_.spec().nodename())});
  Delete(/*at_once=*/true);
}

void PodRun::Delete(bool at_once) {
  if (stage_ == Stage::kLive) {
    PreserveLogs();
    if (logs_ != Logs::kSafe) return;
  }
  const metav1::ObjectMeta& metadata = pod_.metadata();
  requester_.Send(KubeDelete(kKubePods, metadata.namespace_(), metadata.name(), metadata.uid(),
                             at_once ? std::optional<std::int64_t>(0) : std::nullopt),
                  [this, at_once](const KubeReply& reply) {
                    if (!reply.ok() && !IsNoMore(reply)) {
                      return requester_.BackOff("delete " + Name(), reply);
                    }
                    if (at_once && reply.ok()) LogWarning("deleted {} by force", Name());
                    deleting_ = true;
                    gone_ = gone_ || at_once || !reply.ok();
                  });
}

// The pod goes last, since it is the only record of the rest.
void PodRun::Remove() {
  if (has_pod() && !companions_->deleted()) return companions_->DeleteNext();
  if (!has_pod() || vanished_) stage_ = Stage::kRemoved;
  if (stage_ == Stage::kDeleting && IsAsGoodAsGone(pod_)) stage_ = Stage::kReleasing;
  if (stage_ == Stage::kRemoved) return;

  const metav1::ObjectMeta& metadata = pod_.metadata();
  const bool last = stage_ == Stage::kReleasing;
  last_request_ = Clock::now();
  requester_.Send(
      last ? ReleaseRequest(pod_)
           : KubeDelete(kKubePods, metadata.namespace_(), metadata.name(), metadata.uid(), 0),
      [this, last](const KubeReply& reply) {
        if (!reply.ok() && !IsNoMore(reply)) return requester_.BackOff("remove " + Name(), reply);
        stage_ = last || !reply.ok() ? Stage::kRemoved : Stage::kReleasing;
      });
}

void PodRun::BeginEnding() {
  if (ending_since_) return;
  ending_since_ = Clock::now();
  audience_.sources.Forget(id_);
}

void PodRun::PreserveLogs() {
  if (logs_ != Logs::kAtRisk || HasEnded(pod_)) return;
  logs_ = Logs::kBeingSaved;
  audience_.logs.Preserve(id_, pod_, [&audience = audience_, id = id_] {
    audience.visit(id, [](PodRun& run) { run.logs_ = Logs::kSafe; });
  });
}

std::string PodRun::Name() const {
  return fmt::format("pod {}/{}", pod_.metadata().namespace_(), pod_.metadata().name());
}

}  // namespace armada
